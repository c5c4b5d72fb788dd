"""Which groups a port is in, what it then requires of its host, and what an upgrade gives to ports that exist."""

import sqlite3
from contextlib import closing

import pytest

from netmuster.client.waiting import wait_for
from netmuster.extensions.server import statements
from netmuster.model.settings import Settings
from netmuster.server.app import offline
from netmuster.server.app.plugins import installed_plugins
from netmuster.server.store import engines
from netmuster.services.security_groups.server import matching, requirement, tables
from tests.released.record import ACCOUNT, HERE
from tests.support.cloud import Cloud
from tests.support.groups import default_group, new_group, new_rule, refusal, requiring
from tests.support.http import log_in

OFF = {"port_security_enabled": False}


@pytest.fixture
def api(shared_cloud):
    return shared_cloud.member


@pytest.fixture
def network(api):
    return api.network_with_subnet(enable_dhcp=False)[0]["id"]


def open_group(api):
    """Returns its id, and that of its rule for IPv6 ingress."""
    new_rule(api, group := new_group(api), remote_ip_prefix="0.0.0.0/0")
    return group, new_rule(api, group, ethertype="IPv6", protocol="0")


@pytest.mark.parametrize(
    ("of_network", "of_port", "is_in_default", "is_filtered"),
    [
        ({}, {}, True, True),
        ({}, {"device_owner": "network:router_interface"}, True, True),
        ({}, {"security_groups": []}, False, True),
        ({}, {"security_groups": None}, False, True),
        ({}, OFF, False, False),
        (OFF, {"security_groups": []}, False, False),
        (OFF, {"port_security_enabled": True}, True, True),
    ],
)
def test_a_new_port_s_groups(shared_cloud, api, of_network, of_port, is_in_default, is_filtered):
    port = api.create("ports", of_port, network_id=api.create("networks", of_network)["id"])

    assert port["security_groups"] == [default_group(api)["id"]] * is_in_default
    assert (port["id"] in requiring(shared_cloud), port["revision_number"]) == (is_filtered, 1)


def test_an_administrator_s_port_for_a_project(shared_cloud, api, network):
    admin, own = shared_cloud.admin, new_group(api)
    port = admin.create("ports", network_id=network, project_id=api.project_id)
    assert port["security_groups"] == [default_group(api)["id"]]

    admin.update("ports", port["id"], security_groups=[hidden := new_group(admin)])
    assert api.update("ports", port["id"], security_groups=[hidden, own])["security_groups"] == sorted([hidden, own])


def test_a_change_of_groups_is_one_revision_and_lists_follow(api, network):
    a, b = sorted(new_group(api) for _ in range(2))
    id, other = (api.create("ports", network_id=network, security_groups=[a])["id"] for _ in range(2))

    def changed(**values):
        port = api.update("ports", id, values)
        return port["security_groups"], port["revision_number"]

    assert changed(security_groups=[b, a]) == changed(security_groups=[a, b]) == ([a, b], 2)
    assert changed(name="x") == ([a, b], 3)
    assert changed(name="y", security_groups=[b]) == ([b], 4)
    assert [it["id"] for it in api.get(f"/ports?security_groups={b.upper()}")] == [id]
    api.update("security-groups", b, name="found by name")
    assert [it["id"] for it in api.get("/ports?security_groups=found by name")] == [id]
    assert [it["id"] for it in api.pages(f"/ports?security_groups={a}&security_groups={b}&limit=1")] == sorted(
        [id, other]
    )


def test_groups_need_port_security(shared_cloud, api, network):
    groups = {"security_groups": [new_group(api)]}
    path = f"/ports/{(id := api.create('ports', network_id=network)['id'])}"
    needed = "PortSecurityAndIPRequiredForSecurityGroups"

    assert refusal(api, 400, "POST", "/ports", network_id=network, **OFF, **groups) == needed
    assert refusal(api, 400, "POST", "/ports", network_id=api.create("networks", OFF)["id"], **groups) == needed
    assert refusal(api, 400, "PUT", path, **OFF, **groups) == needed
    assert refusal(api, 409, "PUT", path, **OFF) == "PortSecurityPortHasSecurityGroup"
    api.update("ports", id, OFF, security_groups=[])
    assert id not in requiring(shared_cloud)
    assert refusal(api, 400, "PUT", path, **groups) == needed
    assert api.update("ports", id, port_security_enabled=True)["security_groups"] == []
    assert id in requiring(shared_cloud)


def test_what_a_port_s_groups_may_be(api, network):
    many, stateless = [new_group(api) for _ in range(17)], new_group(api, stateful=False)
    path = f"/ports/{api.create('ports', network_id=network, security_groups=many[1:])['id']}"

    assert "at most 16" in api.refused(400, "PUT", path, {"port": {"security_groups": many}})["message"]
    assert refusal(api, 400, "PUT", path, security_groups=[stateless] * 2) == "InvalidInput"
    assert refusal(api, 404, "PUT", path, security_groups=[network]) == "SecurityGroupNotFound"
    assert refusal(api, 409, "PUT", path, security_groups=[many[0], stateless]) == "SecurityGroupConflict"
    assert api.get(path)["security_groups"] == sorted(many[1:])


def test_a_group_in_use_stays_as_it_is(api, network):
    path = f"/security-groups/{(group := new_group(api))}"
    port = api.create("ports", network_id=network, security_groups=[group])

    assert refusal(api, 409, "DELETE", path) == refusal(api, 409, "PUT", path, stateful=False) == "SecurityGroupInUse"
    api.expect(200, "PUT", path, {"security_group": {"stateful": True, "name": "renamed"}})
    api.delete("ports", port["id"])
    assert not api.expect(200, "PUT", path, {"security_group": {"stateful": False}})["security_group"]["stateful"]
    api.expect(204, "DELETE", path)


def test_a_port_that_a_router_adopts_loses_its_groups_for_good(shared_cloud, api, network):
    id = api.create("ports", network_id=network, security_groups=[group := new_group(api)])["id"]

    api.expect(200, "PUT", f"/routers/{api.create('routers')['id']}/add_router_interface", {"port_id": id})

    assert api.get(f"/ports/{id}")["security_groups"] == []
    assert id not in requiring(shared_cloud)
    refused = api.refused(400, "PUT", f"/ports/{id}", {"port": {"security_groups": [group]}})
    assert "network:router_interface" in refused["message"]
    api.update("ports", id, security_groups=[])
    api.delete("security-groups", group)


def test_only_a_guest_s_port_with_port_security_says_that_it_is_filtered(cloud):
    cloud.join("a")
    network = cloud.admin.network_with_subnet()[0]["id"]
    for name, values in ("secured", {}), ("open", OFF):
        cloud.admin.create("ports", values | {"binding:host_id": "a"}, network_id=network, name=name)

    told = {it["name"] or it["device_owner"]: it["binding:vif_details"] for it in cloud.admin.get("/ports")}
    assert {name: it["port_filter"] for name, it in told.items()} == {
        "secured": True,
        "open": False,
        "network:dhcp": False,
    }


def test_a_port_requires_a_filter_unless_its_groups_together_allow_everything(shared_cloud, api, network):
    (wide, _), v4, v6 = open_group(api), new_group(api), new_group(api)
    new_rule(api, v4)
    for narrower in {"protocol": "tcp"}, {"remote_group_id": v4}, {"remote_ip_prefix": "::/1"}:
        new_rule(api, v6, ethertype="IPv6", **narrower)
    ports = [api.create("ports", network_id=network, security_groups=it)["id"] for it in ([wide, v6], [v4, v6], [v6])]

    def required():
        return [id in requiring(shared_cloud) for id in ports]

    assert required() == [False, True, True]
    rule = new_rule(api, v6, ethertype="IPv6")
    assert required() == [False, False, True]
    api.delete("security-group-rules", rule)
    assert required() == [False, True, True]
    api.update("ports", ports[0], security_groups=[])
    api.update("ports", ports[2], security_groups=[wide])
    assert required() == [True, True, False]


def test_the_ports_of_a_large_group_are_reviewed_in_parts(shared_cloud, api, network, monkeypatch):
    monkeypatch.setattr(requirement, "PORTS_AT_ONCE", 3)
    group, rule = open_group(api)
    made = api.expect(201, "POST", "/ports", {"ports": [{"network_id": network, "security_groups": [group]}] * 10})
    ids = {port["id"] for port in made["ports"]}

    api.delete("security-group-rules", rule)
    wait_for(lambda: ids <= requiring(shared_cloud), "all to require the filter")
    new_rule(api, group, ethertype="IPv6")
    wait_for(lambda: not (ids & requiring(shared_cloud) or shared_cloud.rows(tables.reviews)), "none to require it")


def test_a_new_port_reads_neither_its_group_s_rules_nor_its_members(api, network, monkeypatch):
    port = {"network_id": network, "security_groups": [group := new_group(api)]}
    new_rule(api, group, remote_group_id=group)
    api.expect(201, "POST", "/ports", {"ports": [port] * 20})
    run, seen = statements.run, []

    def noting(connection, statement, parameters):
        rows = run(connection, statement, parameters)
        seen.append((" ".join(str(statement).split()), len(rows)))
        return rows

    monkeypatch.setattr(statements, "run", noting)
    api.create("ports", port)

    assert max(count for text, count in seen if "security_group" in text) == 1
    assert not [text for text, _ in seen if text.startswith("UPDATE ports")]


@pytest.mark.parametrize("dump", sorted(HERE.glob("*.sql"))[:4:3], ids=lambda path: path.stem)
def test_an_upgrade_leaves_ports_open_in_a_way_that_their_owner_can_narrow(tmp_path, new_database, dump):
    with closing(sqlite3.connect(old := tmp_path / "netmuster.db")) as connection:
        connection.executescript(dump.read_text())
    if url := new_database():
        offline.restore(engines.file_url(old), engines.parse_url(url), tmp_path, installed_plugins(Settings()), False)

    with closing(Cloud(tmp_path, url)) as cloud:
        cloud.start(default={"agent_down_time": 600})
        admin = log_in(cloud.url, *ACCOUNT)
        (port,) = (it for it in admin.get("/ports") if it["security_groups"])
        default, wide = admin.get(f"/security-groups?project_id={port['project_id']}&sort_key=name&sort_dir=asc")

        assert (port["device_owner"], default["name"], wide["name"]) == ("", "default", "open-at-upgrade")
        assert port["security_groups"] == sorted([default["id"], wide["id"]])
        assert admin.get(f"/ports?security_groups={wide['id']}") == [port]
        assert requiring(cloud) == set()
        rules = cloud.rows(tables.rules)
        for row in *rules, *cloud.rows(tables.templates):
            assert row["signature"] == matching.signature(row)
        for row in cloud.rows(tables.groups):
            assert row["open_ways"] == sum(
                matching.open_way(it) for it in rules if it["security_group_id"] == row["id"]
            )
        (stored,) = cloud.rows(tables.filtered_ports)
        assert all(stored[key] == port[key] != [] for key in ("fixed_ips", "allowed_address_pairs"))

        admin.delete("security-group-rules", wide["security_group_rules"][-1]["id"])
        assert requiring(cloud) == {port["id"]}
