import pytest

from netmuster.client.waiting import wait_for
from netmuster.lab import guests

pytestmark = pytest.mark.slow


def test_a_lease_carries_gateway_dns_routes_and_mtu(start_site):
    site = start_site("[DEFAULT]\ndhcp_lease_duration = 600")
    routes = [{"destination": "172.16.0.0/12", "nexthop": "10.0.0.9"}]
    network = site.network(network={"mtu": 1400}, dns_nameservers=["192.0.2.53", "192.0.2.54"], host_routes=routes)

    address = site.guest("alice", "host2", network)

    assert address == site.api.find("ports", "alice")["fixed_ips"][0]["ip_address"]
    expected = {
        "router": "10.0.0.1",
        "dns": "192.0.2.53 192.0.2.54",
        "mtu": "1400",
        "staticroutes": "172.16.0.0/12 10.0.0.9 0.0.0.0/0 10.0.0.1",
        "lease": "600",
    }
    assert guests.lease_of(site.lab, "alice").items() >= expected.items()


def test_by_default_dnsmasq_is_the_name_server_and_knows_the_ports(site):
    network = site.network(gateway_ip=None)
    address = site.guest("alice", "host2", network)

    lease = guests.lease_of(site.lab, "alice")

    assert (lease["router"], lease["dns"]) == ("", lease["serverid"])
    name = f"host-{address.replace('.', '-')}.openstacklocal"
    assert address in site.out("alice", "busybox", "nslookup", "-type=a", name, lease["dns"])


def test_an_address_can_be_given_to_a_new_guest_while_its_old_lease_lasts(site):
    network = site.network()
    address = site.guest("old", "host2", network)
    guests.remove_guest(site.lab, "old", site.api.find("ports", "old")["id"])
    site.settle()

    assert site.guest("new", "host2", network) == address


def test_a_ports_options_arrive_as_the_text_that_was_given(site):
    network = site.network()
    hostile = 'a" ,tag:x #\\n $(id) dhcp-script=/bin/sh'
    options = [
        {"opt_name": "bootfile-name", "opt_value": hostile},
        {"opt_name": "dns-server", "opt_value": "192.0.2.1, 192.0.2.2"},
    ]
    port = site.api.create("ports", network_id=network["id"], extra_dhcp_opts=options)
    guests.plug_guest(site.lab, "alice", "host2", port, network["mtu"])

    guests.start_dhcp_client(site.lab, "alice")

    lease = guests.lease_of(site.lab, "alice")
    assert (lease["bootfile"], lease["dns"]) == (hostile, "192.0.2.1 192.0.2.2")


def test_dhcp_moved_by_hand_serves_from_the_same_address_and_leaves_nothing(site):
    network = site.network()
    site.guest("alice", "host3", network)
    server = guests.lease_of(site.lab, "alice")["serverid"]
    old, new = (f"/agents/{site.agent(host, 'DHCP agent')['id']}/dhcp-networks" for host in ("host1", "host2"))

    site.api.call("DELETE", f"{old}/{network['id']}")
    site.api.call("POST", new, {"network_id": network["id"]})
    site.guest("bob", "host3", network)

    assert guests.lease_of(site.lab, "bob")["serverid"] == server
    assert site.reaches("alice", server)
    assert (site.namespaces("host1"), site.namespaces("host2")) == ([], [f"qdhcp-{network['id']}"])
    assert set(site.links("host1")) == {"lo", "eth0", "eth1"}


def test_a_second_replica_serves_when_the_first_is_powered_off(start_site):
    site = start_site("[DEFAULT]\ndhcp_agents_per_network = 2")
    network = site.network()
    site.settle()

    site.fault("host1", "power-off")

    assert guests.add_guest(site.lab, "alice", "host3", network["id"]) == "10.0.0.4"


def test_a_subnet_added_later_is_served_too(site):
    network = site.network("10.0.0.0/30")
    site.settle()
    site.api.create("subnets", network_id=network["id"], cidr="10.1.0.0/24", ip_version=4)

    assert site.guest("alice", "host2", network) == "10.1.0.3"
    wait_for(lambda: site.agent("host1", "DHCP agent")["configurations"]["subnets"] == 2, "the live count")
    assert site.reaches("alice", "10.0.0.2")


def test_a_subnets_own_routes_arrive_however_many_siblings_it_has(site):
    network = site.network(host_routes=[{"destination": f"10.5.{n}.1/32", "nexthop": "10.0.0.9"} for n in range(20)])
    for n in range(1, 13):
        site.api.create("subnets", network_id=network["id"], cidr=f"10.{100 + n}.0.0/24", ip_version=4)

    site.guest("alice", "host2", network)

    routes = site.out("alice", "ip", "route")
    assert (routes.count("via 10.0.0.9"), routes.count("default via 10.0.0.1")) == (20, 1)
