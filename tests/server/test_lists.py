"""Filters, pages while rows come and go, long lists, and query keys."""

from urllib.parse import urlencode

import openstack
import pytest
import yaml

from netmuster.server.api.positions import Position
from netmuster.server.metering import limits

pytestmark = pytest.mark.slow

BY_NAME = "sort_key=name&sort_dir=asc"


@pytest.fixture
def tenant(shared_cloud, request):
    return shared_cloud.account("member", request.node.name[-60:].replace("&", "").replace("=", ""))


def networks(caller, names):
    return caller.expect(201, "POST", "/networks", {"networks": [{"name": name} for name in names]})["networks"]


def ids(members):
    return [each["id"] for each in members]


def walk(caller, path, between, by_link, rel="next"):
    """Every page, with `between` done to the member that marks each. Without links the marker is its id alone."""
    found, following, turn = [], path, "&page_reverse=true" * (rel == "previous")
    for _ in range(50):
        members, links = caller.expect(200, "GET", following + turn * (following == path)).values()
        found += members if rel == "next" else members[::-1]
        link = next((each["href"] for each in links if each["rel"] == rel), None)
        if not link:
            return found
        between(found[-1])
        following = "^" + link.removeprefix(caller.url) if by_link else f"{path}&marker={found[-1]['id']}{turn}"
    raise AssertionError("The pages do not end.")


@pytest.mark.parametrize(
    ("collection", "given", "needs"),
    [
        ("subnets", {"cidr": "10.46.0.9/24", "ip_version": "4", "enable_dhcp": "off"}, "network"),
        ("subnets", {"cidr": "2001:DB8:0::5/64", "gateway_ip": "2001:0DB8::0001", "ip_version": "6"}, "network"),
        ("ports", {"mac_address": "FA-16-3E-00-00-0A", "admin_state_up": "f"}, "network"),
        ("networks", {"mtu": "1380.0", "name": " Spaced "}, None),
        ("fwaas/firewall_rules", {"protocol": "TCP", "action": "ALLOW", "source_ip_address": "10.0.0.9/8"}, None),
        ("fwaas/firewall_rules", {"protocol": "6", "destination_port": "0080"}, None),
    ],
)
def test_a_filter_finds_what_a_create_made_of_the_same_text(shared_cloud, collection, given, needs):
    member = shared_cloud.member
    if needs:
        given = given | {"network_id": member.create("networks")["id"].upper()}
    made = member.create(collection, given)

    for key, text in (given | {"id": made["id"].upper()}).items():
        assert made["id"] in ids(member.get(f"/{collection}?{urlencode({key: text})}")), key
    assert ids(member.get(f"/{collection}?{urlencode(given)}")) == [made["id"]]


def test_filters_that_are_not_columns_read_values_alike(shared_cloud):
    admin = shared_cloud.admin
    network, subnet = admin.network_with_subnet("2001:db8:7::/64", enable_dhcp=False)
    policy = admin.create("qos/policies", name="slow")
    address = [{"ip_address": "2001:DB8:7:0::09"}]
    port = admin.create("ports", network_id=network["id"], fixed_ips=address, qos_policy_id=policy["id"])

    for query in (
        "fixed_ips=ip_address=2001:DB8:7:0::09",
        f"fixed_ips=subnet_id={subnet['id'].upper()}",
        f"qos_policy_id={policy['id'].upper()}",
    ):
        assert ids(admin.get(f"/ports?{query}")) == [port["id"]], query
    assert admin.get("/subnets?cidr=junk") == admin.get("/networks?mtu=1") == []


@pytest.mark.parametrize("by_link", [True, False], ids=["link", "id"])
@pytest.mark.parametrize("rel", ["next", "previous"])
@pytest.mark.parametrize("fate", ["deleted", "first", "last"])
def test_pages_neither_repeat_nor_skip_whatever_becomes_of_the_marker(tenant, by_link, rel, fate):
    own = f"/networks?project_id={tenant.project_id}"

    def between(row):
        if fate == "deleted":
            tenant.delete("networks", row["id"])
        else:
            tenant.update("networks", row["id"], name="a" if fate == "first" else "z")

    for order in (BY_NAME, "sort_key=mtu&sort_dir=asc&sort_key=name&sort_dir=desc", "sort_key=id&sort_dir=desc", ""):
        networks(tenant, "bccde")
        whole = ids(tenant.get(f"{own}&{order}"))

        assert (
            ids(walk(tenant, f"{own}&{order}&limit=2", between, by_link, rel)) == whole[:: 1 if rel == "next" else -1]
        )
        for row in tenant.get(own):
            tenant.delete("networks", row["id"])


def test_a_link_needs_nothing_of_the_server_that_gave_it(cloud):
    made = networks(cloud.member, "abc")
    links = cloud.member.expect(200, "GET", f"/networks?{BY_NAME}&limit=2")["networks_links"]
    cloud.member.delete("networks", made[1]["id"])
    cloud.start()

    assert ids(cloud.member.get("^" + links[0]["href"].removeprefix(cloud.url))) == [made[2]["id"]]
    cloud.member.refused(404, "GET", f"/networks?{BY_NAME}&limit=2&marker={made[1]['id']}")


@pytest.mark.parametrize("by_link", [True, False], ids=["link", "id"])
@pytest.mark.parametrize("path", ["/hosts?", "/agent_memberships?", "/hosts?sort_key=name&sort_dir=desc"])
def test_a_computed_list_pages_on_past_a_deleted_marker(cloud, path, by_link):
    for name in "abc":
        cloud.join(name).die()
    admin, collection = cloud.admin, path[1:].partition("?")[0]
    whole = ids(admin.get(path))

    assert ids(walk(admin, f"{path}&limit=1", lambda row: admin.delete(collection, row["id"]), by_link)) == whole


def test_lists_whose_members_have_no_ids_page_too(cloud):
    cloud.join("a")
    cloud.join("b", zone="other")
    cloud.routers(3)
    cloud.await_calm()

    for path in ("/availability_zones", "/placements", "/extensions", "/qos/rule-types"):
        paged, whole = cloud.admin.pages(f"{path}?limit=2"), cloud.admin.get(path)
        assert len(paged) == len(whole) > 2
        assert all(each in paged for each in whole)


def test_openstacksdk_can_delete_or_rename_what_it_pages_through(cloud):
    with openstack.connect(load_envvars=False, **cloud_auth(cloud)) as sdk:
        for change in (lambda it: sdk.network.update_network(it, name=f"0{it.name}"), sdk.network.delete_network):
            if not cloud.member.get("/networks"):
                networks(cloud.member, "abcde")
            seen = []
            for network in sdk.network.networks(limit=2, sort_key="name", sort_dir="asc"):
                seen.append(network.name[-1])
                change(network)
                assert len(seen) <= 5

            assert seen == list("abcde")


def cloud_auth(cloud):
    return {
        "load_yaml_config": False,
        "auth": yaml.safe_load(cloud.clouds_file.read_text())["clouds"]["netmuster-demo"]["auth"],
    }


def test_a_marker_tells_nothing_of_a_row_that_the_caller_cannot_see(shared_cloud, tenant):
    networks(tenant, "az")
    (hidden,) = networks(shared_cloud.admin, "m")
    position = Position(hidden["id"], ("b", hidden["id"])).spell()

    tenant.refused(404, "GET", f"/networks?{BY_NAME}&marker={hidden['id']}")
    reply = tenant.expect(200, "GET", f"/networks?{BY_NAME}&limit=1&marker={hidden['id']}&position={position}")
    assert Position.parse(reply["networks_links"][0]["href"].rpartition("=")[2]).moved == ()


@pytest.mark.parametrize("values", [(5, "x"), ("x",), (None, "x"), ("\0", "x"), (2**70, "x"), ([], "x")])
def test_a_forged_position_is_refused(shared_cloud, values):
    query = f"{BY_NAME}&marker=x&position={Position('x', values).spell()}"

    assert "position" in shared_cloud.member.refused(400, "GET", f"/networks?{query}")["message"]


def test_a_long_list_is_the_same_as_a_short_one(shared_cloud, tenant, monkeypatch):
    policy = shared_cloud.admin.create("qos/policies", name="shared", shared=True)["id"]
    made = networks(tenant, "abcdefghijk")
    for each in made[6::2]:
        tenant.update("networks", each["id"], qos_policy_id=policy)
    queries = ["", "limit=7", "limit=7&page_reverse=true", "limit=11", "fields=name", f"marker={made[1]['id']}"]
    queries += [f"qos_policy_id={policy}{more}" for more in ("", "&limit=2", "&limit=9")] + ["qos_policy_id=none"]
    paths = [f"/networks?{BY_NAME}&{query}" for query in queries]
    short = [tenant.expect(200, "GET", path) for path in paths]

    monkeypatch.setattr(limits, "ROWS_AT_ONCE", 3)
    monkeypatch.setattr("netmuster.server.api.selection._IDS_AT_ONCE", 4)
    replies = [tenant.request("GET", path) for path in paths]

    assert [reply.json() for reply in replies] == short
    assert {reply.headers.get("Transfer-Encoding") for reply in replies} == {"chunked"}
    monkeypatch.setattr(limits, "PAGE", 10)
    assert "over 10 members" in tenant.refused(400, "GET", paths[0])["message"]


def test_tags_are_found_after_each_kind_of_change_and_after_an_upgrade(cloud, monkeypatch):
    member = cloud.member
    a, b, c = ids(networks(member, "abc"))
    for id in (a, b, c):
        member.expect(200, "PUT", f"/networks/{id}/tags", {"tags": ["red", 'é"%']})
    member.expect(204, "DELETE", f"/networks/{a}/tags/red")
    member.delete("networks", c)

    def found():
        return [sorted(ids(member.get(f"/networks?{urlencode({'tags': tag})}"))) for tag in ("red", 'é"%', "blue")]

    assert found() == [[b], sorted([a, b]), []]
    monkeypatch.setattr("netmuster.server.api.tag_index._RARE", 1)
    assert found() == [[b], sorted([a, b]), []]
    many = ",".join(map(str, range(20)))
    member.expect(200, "POST", f"/networks/{a}/tags", {"tags": many.split(",")})
    assert [ids(member.get(f"/networks?{key}={many}")) for key in ("tags", "not-tags")] == [[a], [b]]
    assert member.get(f"/networks?tags={many},red") == []
    cloud.call(cloud.server.database.write(lambda tx: tx.note(tx.table("network"), b, tags=["blue"])))
    cloud.start()
    assert found() == [[], [a], [b]]


def test_tasks_take_filters_and_pages(cloud):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("netmuster.server.store.journal.prune", lambda *_, **__: None)
        admin, made = cloud.admin, networks(cloud.member, [""] * 25)
        cloud.member.delete("networks", made[0]["id"])

        latest = admin.expect(200, "GET", "/tasks")
        assert ids(latest["tasks"]) == list(range(latest["last_id"], latest["last_id"] - 20, -1))
        assert admin.get(f"/tasks?resource_id={made[0]['id']}&fields=type&fields=tenant_id") == [
            {"type": type, "tenant_id": cloud.member.project_id} for type in ("DELETE", "CREATE")
        ]
        assert admin.get("/tasks?data_type=port") == admin.get("/tasks?tenant_id=other") == []
        assert len(admin.get("/tasks?data_type=network&limit=0")) == 26
        assert admin.get(f"/tasks?limit=2&marker={latest['last_id']}") == latest["tasks"][1:3]


def test_no_route_ignores_a_query_key(shared_cloud):
    admin, host = shared_cloud.admin, shared_cloud.join("keys")
    real = {"{agent_id}": host.agent("DHCP agent")["id"], "{id}": admin.create("networks")["id"]}
    for route in shared_cloud.server.routes:
        if route.path.startswith("/v2.0"):
            path = "/".join(real.get(part, "x" if part.startswith("{") else part) for part in route.path.split("/"))
            error = admin.refused(400, route.method, f"^{path}?colour=red")
            assert "colour" in error["message"], (route.method, route.path)


def test_query_keys_outside_lists_are_honoured(shared_cloud):
    admin = shared_cloud.admin
    path = f"/networks/{admin.create('networks', name='shown')['id']}"

    assert admin.get(f"{path}?name=shown&project_id={admin.project_id}&verbose=True&fields=name") == {"name": "shown"}
    admin.refused(404, "GET", f"{path}?project_id={shared_cloud.member.project_id}")
    assert "limit" in admin.refused(400, "GET", f"{path}?limit=1")["message"]
    assert "limit" in admin.refused(400, "GET", "/networks?limit=1&limit=2")["message"]
    admin.expect(201, "PUT", f"{path}/tags/red")
    assert "fields" in admin.refused(400, "GET", f"{path}/tags?fields=id")["message"]
    assert admin.get("/status?fields=brake").keys() == {"brake"}
    assert admin.get("/extensions?alias=agent&fields=alias") == [{"alias": "agent"}]
