"""Guests resolve each other's names and the world's, with the name server of their lease."""

import signal

import psutil
import pytest

from netmuster.client.waiting import wait_for
from netmuster.lab.guests import lease_of
from tests.lab.workloads.names import addresses_of, await_addresses, name_of, name_server, use_resolvers
from tests.support.http import log_in
from tests.support.tenants import Tenant

pytestmark = pytest.mark.slow

SERVER, WORLD = "198.19.0.1", "--host-record=www.example.com,203.0.113.80,2001:db8::80"
_BEHIND_THE_STUB = "/run/systemd/resolve/resolv.conf"
WWW = "203.0.113.80", "2001:db8::80"


def named_port(site, network, name, **values):
    port = site.api.create("ports", network_id=network["id"], dns_name=name, **values)
    site.settle()
    return port, [ip["ip_address"] for ip in port["fixed_ips"]]


def resolvers(site, host):
    return [it for it in psutil.Process(site.lab.machine(host).pid).children() if "resolver" in "".join(it.cmdline())]


def test_a_guest_resolves_the_ports_of_its_network_and_its_routers_and_no_others(start_site):
    site = start_site(hosts=2)
    blue, apart, beyond = site.network("10.1.0.0/24"), site.network("10.3.0.0/24"), site.network("10.4.0.0/24")
    green = site.network("10.2.0.0/24", {"dns_domain": "green.example."})
    for network, cidr in ((blue, "fd01::/64"), (green, "fd02::/64")):
        site.api.create("subnets", network_id=network["id"], cidr=cidr, ip_version=6)
    router, second = site.router(blue, green), site.router(beyond)
    spare = site.api.create("ports", network_id=green["id"], fixed_ips=[{"subnet_id": green["subnet"]["id"]}])
    site.api.call("PUT", f"/routers/{second['id']}/add_router_interface", {"port_id": spare["id"]})
    site.guest("alice", "host1", blue)
    ports = [named_port(site, *it) for it in ((blue, "web"), (green, "db"), (green, ""))]
    _, (hidden,) = named_port(site, apart, "secret")
    _, (far,) = named_port(site, beyond, "far")

    for port, _ in ports:
        for each in port["dns_assignment"]:
            assert each["ip_address"] in addresses_of(site, "alice", each["fqdn"])
            assert name_of(site, "alice", each["ip_address"]) == each["fqdn"].rstrip(".")
    assert [addresses_of(site, "alice", name) for name in ("web", "db")] == [set(it) for _, it in ports[:2]]
    assert ports[1][0]["dns_assignment"][1]["fqdn"] == "db.green.example."
    assert [addresses_of(site, "alice", name) for name in ("secret", "far", "host-10-3-0-2")] == [set()] * 3
    assert [name_of(site, "alice", address) for address in (hidden, far)] == ["", ""]

    site.api.update("ports", ports[1][0]["id"], dns_name="database")
    site.settle()
    assert [addresses_of(site, "alice", name) for name in ("db", "database")] == [set(), set(ports[1][1])]

    site.api.call("PUT", f"/routers/{router['id']}/remove_router_interface", {"subnet_id": green["subnet"]["id"]})
    site.settle()
    assert addresses_of(site, "alice", "database.green.example") == set()


def test_a_guest_is_told_its_name_which_ends_with_its_port(start_site):
    site = start_site(hosts=1)
    network = site.network(network={"dns_domain": "blue.example."})
    site.guest("alice", "host1", network)
    address, port = site.guest("bob", "host1", network), site.api.find("ports", "bob")
    for name, told in (("ignore", "host-" + address.replace(".", "-")), ("bob", "bob")):
        site.api.update("ports", port["id"], dns_name=name)
        site.settle()
        site.run("host1", "sh", "-c", "kill -USR1 $(cat /run/guest-bob.pid)")
        wait_for(lambda told=told: lease_of(site.lab, "bob").get("hostname") == told, "the renewal")
        assert addresses_of(site, "alice", name) == {address}
    assert lease_of(site.lab, "bob")["domain"] == "blue.example"

    site.api.delete("ports", port["id"])
    site.settle()

    assert addresses_of(site, "alice", "bob") == set()


def test_outside_names_come_from_the_resolvers_of_whichever_host_serves_dhcp(start_site, tmp_path):
    site = start_site()
    use_resolvers(site, "host1", f"# By hand\r\nnameserver 198.19.0.99\r\nnameserver {SERVER}\r\n")
    use_resolvers(site, "host2", "nameserver 127.0.0.53\n")
    site.run("host2", "sh", "-c", f"mkdir -p /run/systemd/resolve; echo nameserver {SERVER} > $0", _BEHIND_THE_STUB)
    site.api.update("hosts", site.host("host3")["id"], cordoned=True)
    network = site.network()
    site.guest("alice", "host3", network)
    wait_for(lambda: site.standby(network), "a standby")
    site.settle()
    many = [f"--host-record=many.example.com,203.0.113.{n}" for n in range(1, 101)]

    with name_server(site, "server", tmp_path / "asked", WORLD, *many, "--host-record=printer,10.9.9.9") as asked:
        await_addresses(site, "alice", "www.example.com", *WWW)
        assert len(addresses_of(site, "alice", "many.example.com")) == 100  # Only TCP holds so many.
        assert addresses_of(site, "alice", "printer") == set()
        assert name_of(site, "alice", "10.9.9.9") == ""
        assert not {"printer", "openstacklocal", "9.9.9.10"} & set(asked().replace(".in-addr", " ").split())

        site.fault(site.where(network), "power-off")
        await_addresses(site, "alice", "www.example.com", *WWW)

    name_server_address = lease_of(site.lab, "alice")["dns"]
    assert not site.reaches("alice", SERVER)
    assert site.run("alice", "busybox", "nc", "-w1", name_server_address, 5355, check=False, input="").returncode


def test_the_servers_settings_serve_the_fleet_and_a_hosts_own_win(start_site, tmp_path):
    fleet = f"[DEFAULT]\ndns_domain = Fleet.Example.\ndnsmasq_dns_servers = {SERVER}\n"
    # Only a tenant's router leads to this one.
    own = "[DEFAULT]\ndns_domain = own.example\ndnsmasq_dns_servers = 198.18.0.1\n"
    site = start_site({"server": fleet, "host2": own}, hosts=2)
    networks = site.network("10.1.0.0/24"), site.network("10.2.0.0/24")
    site.router(*networks, gateway=site.public_network())
    on = {site.where(network): network for network in networks}
    addresses = {host: site.guest(f"guest-of-{host}", "host1", network) for host, network in on.items()}

    with (
        name_server(site, "server", tmp_path / "a", WORLD),
        name_server(
            site,
            "outside",
            tmp_path / "b",
            "--host-record=www.example.com,203.0.113.81",
            "--host-record=mail.example.com,203.0.113.25",
        ),
    ):
        assert addresses_of(site, "guest-of-host1", "www.example.com") == set(WWW)
        assert addresses_of(site, "guest-of-host2", "www.example.com") == {"203.0.113.81"}
        # A real host has a default route, and so hears nothing where this one had an error.
        site.run("host2", "ip", "route", "add", "198.18.0.0/16", "via", SERVER)
        assert addresses_of(site, "guest-of-host2", "mail.example.com") == {"203.0.113.25"}
        assert name_of(site, "guest-of-host1", addresses["host2"]).endswith(".fleet.example")
        assert name_of(site, "guest-of-host2", addresses["host1"]).endswith(".own.example")


def test_a_tenant_of_a_shared_network_takes_no_name_from_another(start_site, tmp_path):
    site = start_site(hosts=1)
    use_resolvers(site, "host1", f"nameserver {SERVER}\n")
    shared, mallory = site.network(network={"shared": True}), Tenant(site, "mallory")
    site.guest("alice", "host1", shared)
    _, own = named_port(site, shared, "db")
    site.router(shared, behind := site.network("10.1.0.0/24", {"dns_domain": "red.openstacklocal."}))
    _, routed = named_port(site, behind, "mail")
    for name in ("db", "www.example.com", "wpad", "mail", "mail.red"):
        named_port(site, shared, name, **mallory.owner)
    private = mallory.network("10.6.6.0/24", dns_domain="example.com.")
    named_port(site, private, "www", **mallory.owner)
    admin = log_in(site.api.url, **site.credentials)
    user, (role,) = admin.create("v3/users", name="m", password="secret"), admin.get("/v3/roles?name=member")
    admin.expect(204, "PUT", f"/v3/projects/{mallory.owner['project_id']}/users/{user['id']}/roles/{role['id']}")
    member = log_in(site.api.url, "m", "secret", "mallory")
    add = f"/routers/{member.create('routers')['id']}/add_router_interface"
    member.expect(200, "PUT", add, {"subnet_id": private["subnet"]["id"]})
    member.expect(200, "PUT", add, {"port_id": member.create("ports", network_id=shared["id"])["id"]})
    site.settle()

    with name_server(site, "server", tmp_path / "asked", WORLD):
        found = [
            addresses_of(site, "alice", name) for name in ("db", "www.example.com", "wpad", "www", "mail.red", "mail.")
        ]

    assert found == [set(own), set(WWW), set(), set(), set(routed), set(routed)]


def test_the_resolver_outlasts_its_agent_and_is_replaced_when_it_dies_or_hangs(start_site):
    site = start_site(hosts=1)
    blue, green = site.network("10.1.0.0/24"), site.network("10.2.0.0/24")
    site.router(blue, green)
    site.guest("alice", "host1", blue)
    _, (address,) = named_port(site, green, "db")
    (first,) = resolvers(site, "host1")
    assert first.username() == "nobody"

    site.fault("host1", "kill")
    assert addresses_of(site, "alice", "db") == {address}
    site.heal("host1")
    assert resolvers(site, "host1") == [first]

    for blow in (signal.SIGKILL, signal.SIGSTOP):
        resolvers(site, "host1")[0].send_signal(blow)
        await_addresses(site, "alice", "db", address)
