"""examples/three-tier, from apply to destroy. Not named test_*, since `make opentofu` is what runs it."""

import json
import shutil
from itertools import permutations

import pytest
import yaml

from netmuster.client.waiting import wait_for
from netmuster.lab.guests import plug_guest, start_dhcp_client
from netmuster.lab.layout import OUTSIDE
from tests.opentofu.tofu import Tofu
from tests.support.balancers import MIRROR, Octavia
from tests.support.http import log_in
from tests.support.lab import running_site
from tests.support.pages import PROJECT
from tests.support.sockets import Calls

# So that web calls app, and app calls db, both on one host and across two.
HOSTS = {"web1": "host1", "app1": "host1", "app2": "host2", "db1": "host2"}
TCP_PORTS = {"web1": 443, "app1": 8080, "app2": 8080, "db1": 5432}
ALLOWED = {("web1", "app1"), ("web1", "app2"), ("app1", "db1"), ("app2", "db1")}
ALLOWED |= {(client, "web1") for client in ("app1", "app2", "db1")}  # As anybody may.
SSH = 22
COLLECTIONS = "networks", "subnets", "ports", "routers", "floatingips", "security-groups"


@pytest.fixture
def site(tmp_path):
    with running_site(tmp_path / "lab", hosts=2) as site:
        site.public_network()
        yield site


@pytest.fixture
def credential(site):
    """An application credential of a member of a new project."""
    auth = yaml.safe_load(site.lab.clouds_file.read_text())["clouds"]["netmuster"]["auth"]
    admin, project_id = log_in(site.api.url, **auth), site.project("shop")
    user = admin.create("v3/users", name="ann", password="three-tier")
    (role,) = admin.get("/v3/roles?name=member")
    admin.expect(204, "PUT", f"/v3/projects/{project_id}/users/{user['id']}/roles/{role['id']}")
    ann = log_in(site.api.url, "ann", "three-tier", "shop")
    ann.get("/security-groups")  # The default group is made when it is first looked for.
    return ann.create(f"v3/users/{user['id']}/application_credentials", name="ci")


def test_a_member_applies_it_and_only_neighbouring_tiers_talk(site, credential, tmp_path):
    tofu = Tofu(site, PROJECT / "examples/three-tier", tmp_path / "module", credential)
    project_id = credential["project_id"]
    tofu.run("fmt", "-check", "-diff")
    tofu.run("init")

    outputs = tofu.apply()

    tagged = {kind: len(site.api.list(kind, project_id=project_id, tags="shop")) for kind in COLLECTIONS}
    assert tagged == {"networks": 3, "subnets": 3, "ports": 4, "routers": 1, "floatingips": 1, "security-groups": 4}
    addresses = {guest: port["ip_address"] for guest, port in outputs["ports"].items()}
    assert start_guests(site, outputs["ports"]) == addresses
    with Calls(site, others=[outputs["app_address"]]) as calls:
        check_between_tiers(calls, addresses)
        check_from_outside(calls, outputs["floating_ips"]["web1"])
    check_balancing(site, outputs["app_address"], addresses["web1"])
    assert "No changes." in tofu.run("plan")

    tofu.destroy()

    left = [(kind, each.get("name")) for kind in COLLECTIONS for each in site.api.list(kind, project_id=project_id)]
    assert left == [("security-groups", "default")]
    site.settle()
    assert [(host["problems"], site.namespaces(host["name"])) for host in site.api.list("hosts")] == [([], [])] * 2


def start_guests(site, ports):
    """Returns the addresses that they leased."""
    for guest, host in HOSTS.items():
        port = site.api.show("ports", ports[guest]["id"])
        plug_guest(site.lab, guest, host, port, site.api.show("networks", port["network_id"])["mtu"])
    site.settle()
    return {guest: start_dhcp_client(site.lab, guest) for guest in HOSTS}


def check_between_tiers(calls, addresses):
    """What must pass goes first, so that silence afterwards is the groups' doing."""
    for client, server in sorted(ALLOWED):
        assert calls.open(client, server, addresses[server], TCP_PORTS[server]).works(), (client, server)

    closed = [(client, server, TCP_PORTS[server]) for client, server in set(permutations(HOSTS, 2)) - ALLOWED]
    closed += [("web1", "app1", SSH), ("app1", "db1", SSH)]
    assert ("web1", "db1", 5432) in closed
    assert [(client, to, port) for client, to, port in closed if calls.attempt(client, to, addresses[to], port)] == []


def check_balancing(site, vip, web):
    lb = Octavia(log_in(site.api.url, **site.credentials))
    (balancer,) = lb.get("loadbalancers")

    def ask(client, count):
        return json.loads(
            site.run(client, *MIRROR, "ask", input=json.dumps([{"address": vip, "port": 8080}] * count)).stdout
        )

    def await_states(**states):
        wait_for(lambda: states.items() <= lb.states(balancer).items(), str(states))

    with site.background("app1", *MIRROR, "serve", "app1", 8080):
        with site.background("app2", *MIRROR, "serve", "app2", 8080):
            await_states(app1="ONLINE", app2="ONLINE")
            seen = sorted((each["name"], each["headers"]["x-forwarded-for"]) for each in ask("web1", 4))
            assert seen == [("app1", web)] * 2 + [("app2", web)] * 2
            assert [ask(client, 1)[0]["status"] for client in ("db1", "app1")] == ["TimeoutError"] * 2
        await_states(app2="ERROR")
        assert {each["name"] for each in ask("web1", 4)} == {"app1"}


def check_from_outside(calls, floating_ip):
    assert calls.open(OUTSIDE, "web1", floating_ip, TCP_PORTS["web1"]).works()
    assert not calls.attempt(OUTSIDE, "web1", floating_ip, SSH)


def test_a_user_without_an_email_shows_no_drift(site, tmp_path):
    admin = log_in(site.api.url, **yaml.safe_load(site.lab.clouds_file.read_text())["clouds"]["netmuster"]["auth"])
    (itself,) = admin.get("/v3/users?name=admin")
    (module := tmp_path / "source").mkdir()
    shutil.copy(PROJECT / "examples/three-tier/versions.tf", module)
    (module / "main.tf").write_text(
        'resource "openstack_identity_user_v3" "ann" { name = "ann" }\n'
        'resource "openstack_identity_project_v3" "shop" { name = "shop" }\n'
    )
    credential = admin.create(f"v3/users/{itself['id']}/application_credentials", name="ci")
    tofu = Tofu(site, module, tmp_path / "module", credential)
    tofu.run("init")

    tofu.apply()

    assert "No changes" in tofu.run("plan", "-detailed-exitcode")
