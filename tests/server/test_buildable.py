"""The API refuses what a host could not build, and lets what an earlier release stored be mended."""

import pytest

from netmuster.server.store.tables import ports, subnets
from netmuster.services.dhcp.agent import dnsmasq
from netmuster.services.dhcp.agent.service import Service
from netmuster.services.dhcp.model import Lease
from netmuster.services.dhcp.server.options import merged
from netmuster.services.routers.server.tables import routers

OVERLONG = "\U0001f600" * 243 + "xxxxxx67,a #"


def store(cloud, table, row, **changes):
    cloud.call(cloud.server.database.write(lambda tx: tx.update(table, row, changes)))


def pool(start, end=None):
    return [{"start": start, "end": end or start}]


def hops(count, destination="192.0.2.0/24", spelling="10.0.0.{}"):
    return [{"destination": destination, "nexthop": spelling.format(n + 2)} for n in range(count)]


@pytest.mark.parametrize(
    ("cidr", "destination", "spelling"),
    [("10.0.0.0/24", "192.0.2.0/24", "10.0.0.{}"), ("fd00::/64", "::/0", "fd00::{}")],
)
def test_a_destination_has_at_most_100_next_hops(shared_cloud, cidr, destination, spelling):
    api = shared_cloud.member
    id, routes = api.router_port(cidr)["device_id"], hops(103, destination, spelling)

    error = api.refused(400, "PUT", f"/routers/{id}", {"router": {"routes": routes[:101]}})
    assert f"at most 100 next hops, and {destination} has 101" in error["message"]
    api.update("routers", id, routes=routes[:100])
    api.refused(400, "PUT", f"/routers/{id}/add_extraroutes", {"router": {"routes": routes[100:101]}})

    store(shared_cloud, routers, {"id": id}, routes=routes)
    api.update("routers", id, name="stored")
    api.expect(200, "PUT", f"/routers/{id}/remove_extraroutes", {"router": {"routes": routes[:1]}})


def test_a_router_cannot_hold_its_own_next_hop(shared_cloud):
    admin, api = shared_cloud.admin, shared_cloud.member
    public, _ = admin.network_with_subnet("172.16.0.0/24", {"router:external": True}, gateway_ip="10.7.0.1")
    gateway = {"external_gateway_info": {"network_id": public["id"]}}
    router, (_, inner) = api.create("routers", gateway), api.network_with_subnet("10.7.0.0/24")

    error = api.refused(400, "PUT", f"/routers/{router['id']}/add_router_interface", {"subnet_id": inner["id"]})
    assert "10.7.0.1, the external network's gateway" in error["message"]
    api.refused(400, "PUT", f"/routers/{api.router_port('10.7.0.0/24')['device_id']}", {"router": gateway})

    api.update("routers", router["id"], routes=[{"destination": "192.0.2.0/24", "nexthop": "172.16.0.200"}])
    onto_it = {"network_id": public["id"], "external_fixed_ips": [{"ip_address": "172.16.0.200"}]}
    admin.refused(400, "PUT", f"/routers/{router['id']}", {"router": {"external_gateway_info": onto_it}})


def test_one_routers_subnet_does_not_keep_a_subnet_from_the_external_network(shared_cloud):
    admin, api = shared_cloud.admin, shared_cloud.member
    public, _ = admin.network_with_subnet("172.16.0.0/24", {"router:external": True})
    clashing, other = (api.create("routers", external_gateway_info={"network_id": public["id"]}) for _ in "ab")
    api.router_port("fd00:e::/64", clashing)

    admin.create("subnets", network_id=public["id"], cidr="fd00:e::/64", ip_version=6)

    gateways = (api.get(f"/routers/{each['id']}")["external_gateway_info"] for each in (clashing, other))
    assert [len(each["external_fixed_ips"]) for each in gateways] == [1, 2]


@pytest.mark.parametrize(
    ("cidr", "kind"),
    [
        ("192.0.0.0/2", "multicast"),
        ("64.0.0.0/2", "loopback"),
        ("0.1.0.0/16", "reserved"),
        ("255.255.255.0/24", "reserved"),
        ("fe00::/8", "link-local"),
        ("8000::/1", "link-local"),
        ("ff02::/64", "multicast"),
        ("::8000:0:0/81", "IPv4-mapped"),
    ],
)
def test_a_subnet_overlaps_no_special_range(shared_cloud, cidr, kind):
    network = shared_cloud.member.create("networks")
    subnet = {"network_id": network["id"], "cidr": cidr, "ip_version": 6 if ":" in cidr else 4, "gateway_ip": None}

    assert kind in shared_cloud.member.refused(400, "POST", "/subnets", {"subnet": subnet})["message"]


def test_a_stored_subnet_that_overlaps_one_can_be_mended(shared_cloud):
    api = shared_cloud.member
    _, subnet = api.network_with_subnet("192.0.0.0/24")
    store(shared_cloud, subnets, subnet, cidr="192.0.0.0/2", allocation_pools=pool("224.0.0.1", "224.0.0.9"))

    api.update("subnets", subnet["id"], name="stored")
    api.refused(
        400, "PUT", f"/subnets/{subnet['id']}", {"subnet": {"allocation_pools": pool("223.0.0.1", "224.0.0.0")}}
    )
    api.update("subnets", subnet["id"], allocation_pools=pool("192.0.0.2", "223.255.255.255"))
    api.delete("subnets", subnet["id"])


def test_no_change_leaves_dhcp_without_an_address(cloud):
    api = cloud.member

    def refused(method, path, body=None, caller=api):
        assert "no address left for its DHCP" in caller.refused(409, method, path, body)["message"]

    def refuses_a_full_subnet():
        network, subnet = api.network_with_subnet(allocation_pools=pool("10.0.0.2"), enable_dhcp=False)
        holder = api.create("ports", network_id=network["id"])
        refused("PUT", f"/subnets/{subnet['id']}", {"subnet": {"enable_dhcp": True}})
        empty = {"network_id": network["id"], "cidr": "10.1.0.0/24", "ip_version": 4, "allocation_pools": []}
        refused("POST", "/subnets", {"subnet": empty})
        api.delete("ports", holder["id"])
        return api.update("subnets", subnet["id"], enable_dhcp=True)

    refuses_a_full_subnet()
    cloud.join("a")
    subnet = refuses_a_full_subnet()

    second = f"/agents/{cloud.join('b').agent('DHCP agent')['id']}/dhcp-networks"
    refused("POST", second, {"network_id": subnet["network_id"]}, cloud.admin)
    refused("PUT", f"/subnets/{subnet['id']}", {"subnet": {"allocation_pools": [], "gateway_ip": "10.0.0.2"}})
    api.update("subnets", subnet["id"], allocation_pools=[])
    (port,) = api.get(f"/ports?network_id={subnet['network_id']}")
    refused("DELETE", f"/ports/{port['id']}")
    refused("PUT", f"/ports/{port['id']}", {"port": {"fixed_ips": []}})


@pytest.mark.parametrize(
    ("name", "version", "value", "cause"),
    [
        ("bootfile-name", 4, OVERLONG, "255 bytes"),
        ("bootfile-url", 6, "é" * 128, "255 bytes"),
        ("router", 4, "999.0.0.1", "IPv4 addresses"),
        ("dns-server", 6, "192.0.2.1", "IPv6 addresses"),
        ("domain-search", 4, "a" * 64, "domain names"),
        ("classless-static-route", 4, "10.0.0.0/33,10.0.0.1", "next hops"),
        ("classless-static-route", 4, "10.0.0.0,10.0.0.1", "next hops"),
        ("mtu", 4, "70000", "from 68 to 65535"),
        ("255", 4, "", "a value"),
        ("255", 4, "192.0.2.1,192.0.2.2", "one IPv4 address"),
        ("hostname", 4, "s", "a lone s"),
        ("lease-time", 4, "60", "at least 120"),
        ("tag:ipxe,51", 4, "600", "cannot have a tag"),
        ("tag:other,67", 4, "a", "no other tag"),
        ("54", 4, "192.0.2.1", "54 is part of the exchange"),
        ("3", 6, "01:02", "3 is part of the exchange"),
        ("16", 6, "HTTPClient", "343,HTTPClient"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_dhcp_option_is_one_that_dnsmasq_reads(shared_cloud, name, version, value, cause):
    option = {"opt_name": name, "opt_value": value, "ip_version": version}
    port = {"network_id": shared_cloud.member.create("networks")["id"], "extra_dhcp_opts": [option]}

    assert cause in shared_cloud.member.refused(400, "POST", "/ports", {"port": port})["message"]


def test_an_option_replaces_itself_however_it_was_spelt():
    def update(current, *pairs):
        return merged(current, [{"opt_name": name, "opt_value": value} for name, value in pairs])

    first = update([], ("bootfile-name", "a"), ("tag:ipxe,67", "b"), ("server-ip-address", "192.0.2.1"))

    assert update(first, ("67", "c"), ("255", None)) == update([], ("67", "c"), ("tag:ipxe,67", "b"))


def test_a_stored_option_that_no_line_holds_is_left_out_and_the_rest_are_served(cloud):
    host, (network, _) = cloud.join("a"), cloud.member.network_with_subnet()
    port = cloud.member.create("ports", network_id=network["id"])
    stored = {"opt_name": "67", "opt_value": OVERLONG, "ip_version": 4}
    store(cloud, ports, port, extra_dhcp_opts=[stored])

    cloud.member.update("ports", port["id"], extra_dhcp_opts=[stored, {"opt_name": "66", "opt_value": "boot"}])

    cloud.settle()
    assert (
        dnsmasq.options(Service(None, [], {port["id"]: host.wanted(Lease)[port["id"]]}))
        == f"tag:{port['id']},66,boot\n"
    )
