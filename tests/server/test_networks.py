"""Networks and subnets, and what one project can do to another's."""

import pytest

from netmuster.model.wanted import Network

TYPE, PHYSICAL, SEGMENT = "provider:network_type", "provider:physical_network", "provider:segmentation_id"


@pytest.mark.parametrize(
    ("asked", "mtu", "again"),
    [
        ({TYPE: "vxlan", SEGMENT: "77"}, 1390, 409),
        ({TYPE: "flat", PHYSICAL: "public"}, 1500, 409),
        ({TYPE: "local"}, 1500, 201),
    ],
)
def test_provider_types(shared_cloud, asked, mtu, again):
    admin = shared_cloud.admin

    network = admin.create("networks", asked)

    assert {key: str(network[key]) for key in asked} == asked
    assert (network["mtu"], network["status"], network["tenant_id"]) == (mtu, "ACTIVE", admin.project_id)
    admin.refused(400, "PUT", f"/networks/{network['id']}", {"network": {"mtu": mtu + 1}})
    admin.expect(again, "POST", "/networks", {"network": asked})
    admin.delete("networks", network["id"])
    admin.create("networks", asked)


@pytest.mark.parametrize(
    "asked",
    [
        {TYPE: "token-ring"},
        {TYPE: "flat"},
        {TYPE: "flat", PHYSICAL: "p", SEGMENT: 1},
        {TYPE: "vxlan", PHYSICAL: "p"},
        {TYPE: "vxlan", SEGMENT: 2**24},
        {SEGMENT: 5},
        {"mtu": 0},
    ],
)
def test_bad_networks(shared_cloud, asked):
    shared_cloud.admin.refused(400, "POST", "/networks", {"network": asked})


def test_segments_and_mtu_follow_the_settings(cloud):
    cloud.start(ml2_type_vxlan={"vni_ranges": "5:6,9:9"}, default={"global_physnet_mtu": 9000})

    made = [cloud.admin.create("networks") for _ in range(3)]

    assert {(each[SEGMENT], each["mtu"]) for each in made} == {(5, 8890), (6, 8890), (9, 8890)}
    assert "vni_ranges" in cloud.admin.refused(409, "POST", "/networks", {"network": {}})["message"]


@pytest.mark.parametrize(
    ("cidr", "asked", "gateway", "pools"),
    [
        ("10.0.0.9/24", {}, "10.0.0.1", ["10.0.0.2-10.0.0.254"]),
        ("10.0.0.0/24", {"gateway_ip": None}, None, ["10.0.0.1-10.0.0.254"]),
        ("10.0.0.0/24", {"gateway_ip": "10.0.0.9"}, "10.0.0.9", ["10.0.0.1-10.0.0.8", "10.0.0.10-10.0.0.254"]),
        ("FD00:0::/64", {}, "fd00::1", ["fd00::2-fd00::ffff:ffff:ffff:ffff"]),
    ],
)
def test_subnet_defaults(shared_cloud, cidr, asked, gateway, pools):
    network, subnet = shared_cloud.member.network_with_subnet(cidr, **asked)

    assert subnet["gateway_ip"] == gateway
    assert [f"{pool['start']}-{pool['end']}" for pool in subnet["allocation_pools"]] == pools
    assert shared_cloud.member.get(f"/networks/{network['id']}")["subnets"] == [subnet["id"]]


def pools(*bounds):
    return {"allocation_pools": [{"start": f"10.1.{start}", "end": f"10.1.{end}"} for start, end in bounds]}


@pytest.mark.parametrize(
    ("asked", "status", "cause"),
    [
        ({"cidr": "10.0.0.128/25"}, 400, "overlaps with another subnet"),
        ({"cidr": "10.1.0.0"}, 400, "CIDR"),
        ({"cidr": "10.1.0.0/31"}, 400, "too small"),
        ({"cidr": "224.0.0.0/24"}, 400, "multicast"),
        ({"ip_version": 6}, 400, "IPv6"),
        ({"gateway_ip": "10.1.0.255"}, 400, "Gateway"),
        ({"gateway_ip": "fd00::1"}, 400, "Gateway"),
        (pools(("0.9", "0.5")), 400, "ends before"),
        (pools(("0.9", "1.5")), 400, "beyond"),
        (pools(("0.2", "0.9"), ("0.9", "0.20")), 409, "10.1.0.9"),
        (pools(("0.1", "0.9")), 409, "Gateway"),
        ({"dns_nameservers": ["192.0.2.1"] * 2}, 400, "twice"),
        ({"host_routes": [{"destination": "fd00::/64", "nexthop": "10.1.0.5"}]}, 400, "host route"),
        ({"ipv6_ra_mode": "slaac"}, 400, "IPv6 subnets only"),
        ({"ip_version": 6, "cidr": "fd00::/80", "ipv6_address_mode": "slaac"}, 400, "/64"),
    ],
)
def test_bad_subnets(shared_cloud, asked, status, cause):
    network, _ = shared_cloud.member.network_with_subnet()
    subnet = {"network_id": network["id"], "ip_version": 4, "cidr": "10.1.0.0/24"} | asked

    assert cause in shared_cloud.member.refused(status, "POST", "/subnets", {"subnet": subnet})["message"]


def test_a_network_whose_mtu_no_device_takes_holds_nothing_and_reaches_no_host(cloud):
    admin, host = cloud.admin, cloud.join("a")
    id = admin.create("networks", {"router:external": True}, mtu=67)["id"]

    refusals = [
        admin.refused(409, "POST", "/subnets", {"subnet": {"network_id": id, "ip_version": 4, "cidr": "10.0.0.0/24"}}),
        admin.refused(409, "POST", "/ports", {"port": {"network_id": id}}),
        admin.refused(409, "POST", "/routers", {"router": {"external_gateway_info": {"network_id": id}}}),
    ]
    admin.expect(201, "POST", f"/agents/{host.agent('DHCP agent')['id']}/dhcp-networks", {"network_id": id})
    cloud.settle()
    assert host.wanted(Network) == {}
    admin.update("networks", id, mtu=68)
    admin.create("ports", network_id=id)
    refusals.append(admin.refused(409, "PUT", f"/networks/{id}", {"network": {"mtu": 67}}))

    assert all("at least 68" in each["message"] for each in refusals)


def test_ipv6_needs_its_minimum_mtu(shared_cloud):
    member = shared_cloud.member
    network, _ = member.network_with_subnet("fd00::/64")
    subnet = {"network_id": member.create("networks", mtu=1279)["id"], "ip_version": 6, "cidr": "fd00::/64"}

    assert "1280" in member.refused(409, "PUT", f"/networks/{network['id']}", {"network": {"mtu": 1279}})["message"]
    assert "1280" in member.refused(409, "POST", "/subnets", {"subnet": subnet})["message"]


def test_only_a_guests_port_keeps_a_network_from_being_deleted(shared_cloud):
    member = shared_cloud.member
    shared_cloud.join("a")
    network, subnet = member.network_with_subnet()
    port = member.create("ports", network_id=network["id"])

    assert member.refused(409, "DELETE", f"/networks/{network['id']}")["type"] == "NetworkInUse"
    assert member.refused(409, "DELETE", f"/subnets/{subnet['id']}")["type"] == "SubnetInUse"
    member.delete("ports", port["id"])
    member.delete("networks", network["id"])

    assert member.get(f"/ports?network_id={network['id']}") == member.get(f"/subnets?id={subnet['id']}") == []


def test_projects_do_not_see_each_other(shared_cloud):
    owner, other = shared_cloud.member, shared_cloud.account("member", "other")
    network, subnet = owner.network_with_subnet()
    port = owner.create("ports", network_id=network["id"])

    for kind, row in [("network", network), ("subnet", subnet), ("port", port)]:
        path = f"/{kind}s/{row['id']}"
        assert other.get(f"/{kind}s?id={row['id']}") == []
        for call in [("GET", path), ("PUT", path, {kind: {"name": "x"}}), ("DELETE", path), ("GET", f"{path}/tags")]:
            other.refused(404, *call)
    other.refused(404, "POST", "/ports", {"port": {"network_id": network["id"]}})
    assert not {TYPE, "binding:host_id"} & {*network, *port}
    other.refused(400, "POST", "/networks", {"network": {"tenant_id": owner.project_id}})
    for asked in ({"shared": True}, {"router:external": True}, {TYPE: "local"}):
        other.refused(403, "POST", "/networks", {"network": asked})
    owner.refused(403, "PUT", f"/ports/{port['id']}", {"port": {"binding:host_id": "a"}})


def test_a_shared_network_may_be_used_but_not_changed(shared_cloud):
    admin, member = shared_cloud.admin, shared_cloud.member
    network, subnet = admin.network_with_subnet(network={"shared": True})
    path, on_it = f"/networks/{network['id']}", {"network_id": network["id"]}

    port = member.create("ports", on_it)

    assert member.get(f"/subnets/{subnet['id']}") == subnet
    assert [each["id"] for each in member.get(f"/ports?network_id={network['id']}")] == [port["id"]]
    member.refused(403, "PUT", path, {"network": {"name": "mine"}})
    member.refused(403, "DELETE", f"/subnets/{subnet['id']}")
    member.refused(403, "POST", "/subnets", {"subnet": on_it | {"ip_version": 4, "cidr": "10.1.0.0/24"}})
    member.refused(403, "POST", "/ports", {"port": on_it | {"fixed_ips": [{"ip_address": "10.0.0.1"}]}})
    admin.refused(409, "PUT", path, {"network": {"shared": False}})
