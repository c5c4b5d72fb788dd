from concurrent.futures import ThreadPoolExecutor

import pytest

MAC = "fa:16:3e:00:00:01"


def addresses(port):
    return [ip["ip_address"] for ip in port["fixed_ips"]]


def test_a_port_gets_an_address_of_each_version(shared_cloud):
    member = shared_cloud.member
    network, _ = member.network_with_subnet()
    member.create("subnets", network_id=network["id"], ip_version="6", cidr="fd00::/64")

    port = member.create("ports", network_id=network["id"])

    assert (addresses(port), port["status"]) == (["10.0.0.2", "fd00::2"], "DOWN")
    assert member.get("/ports?fixed_ips=ip_address=fd00::2") == [port]
    assert addresses(member.create("ports", network_id=network["id"], fixed_ips=[])) == []


def test_a_port_is_found_by_its_addresses_however_they_are_spelled(shared_cloud):
    member = shared_cloud.member
    network, _ = member.network_with_subnet("fd00:a::/64")
    port = member.create("ports", network_id=network["id"], mac_address="FA:16:3E:AB:CD:EF")

    for query in ("mac_address=FA:16:3E:AB:CD:EF", "fixed_ips=ip_address=FD00:A::2"):
        assert member.get(f"/ports?{query}") == [port]


def test_slaac_addresses_follow_the_mac_and_the_subnets(shared_cloud):
    member = shared_cloud.member
    network, _ = member.network_with_subnet()
    id = member.create("ports", network_id=network["id"], mac_address=MAC)["id"]

    subnet = member.create(
        "subnets", network_id=network["id"], ip_version=6, cidr="fd01::/64", ipv6_address_mode="slaac"
    )

    assert addresses(member.get(f"/ports/{id}")) == ["10.0.0.2", "fd01::f816:3eff:fe00:1"]
    assert addresses(member.update("ports", id, mac_address="fa:16:3e:00:00:02")) == [
        "10.0.0.2",
        "fd01::f816:3eff:fe00:2",
    ]
    member.delete("subnets", subnet["id"])
    assert addresses(member.get(f"/ports/{id}")) == ["10.0.0.2"]


@pytest.mark.parametrize(
    ("asked", "status"),
    [
        ({"fixed_ips": [{"ip_address": "10.0.0.2"}]}, 409),
        ({"fixed_ips": [{"ip_address": "10.0.0.255"}]}, 400),
        ({"fixed_ips": [{"ip_address": "10.9.0.5"}]}, 400),
        ({"fixed_ips": [{"ip_address": "10.0.0.7"}] * 2}, 400),
        ({"fixed_ips": [{"subnet_id": "00000000-0000-4000-8000-000000000000"}]}, 404),
        ({"mac_address": MAC}, 409),
        ({"mac_address": "01:00:5e:00:00:01"}, 400),
        ({"extra_dhcp_opts": [{"opt_name": "junk", "opt_value": "1"}]}, 400),
        ({"extra_dhcp_opts": [{"opt_name": "mtu", "opt_value": "1\n"}]}, 400),
    ],
)
def test_bad_ports(shared_cloud, asked, status):
    member = shared_cloud.member
    on_it = {"network_id": member.network_with_subnet()[0]["id"]}
    member.create("ports", on_it, mac_address=MAC)
    port = member.create("ports", on_it)

    member.refused(status, "POST", "/ports", {"port": on_it | asked})
    member.refused(status, "PUT", f"/ports/{port['id']}", {"port": asked})

    assert member.get(f"/ports/{port['id']}") == port


def test_concurrent_requests_fill_a_subnet_exactly(shared_cloud):
    member = shared_cloud.member
    body = {"port": {"network_id": member.network_with_subnet("10.0.0.0/27")[0]["id"]}}

    with ThreadPoolExecutor(12) as pool:
        replies = list(pool.map(lambda _: member.request("POST", "/ports", body), range(35)))

    assert sorted(reply.status_code for reply in replies) == [201] * 29 + [409] * 6
    ports = [reply.json()["port"] for reply in replies if reply.ok]
    assert {addresses(port)[0] for port in ports} == {f"10.0.0.{n}" for n in range(2, 31)}
    member.update("ports", ports[0]["id"], fixed_ips=[])
    assert addresses(member.create("ports", body["port"])) == addresses(ports[0])


def test_status_follows_the_binding(cloud):
    admin = cloud.admin
    id = admin.create("ports", {"binding:host_id": "a"}, network_id=admin.create("networks")["id"])["id"]

    def state():
        cloud.settle()
        port = admin.get(f"/ports/{id}")
        return port["status"], port["binding:vif_type"]

    assert state() == ("DOWN", "binding_failed")
    cloud.join("a")
    assert state() == ("ACTIVE", "bridge")
    admin.refused(409, "PUT", f"/ports/{id}", {"port": {"mac_address": MAC}})
    admin.update("ports", id, admin_state_up=False)
    assert state() == ("DOWN", "bridge")
    admin.update("ports", id, {"binding:host_id": None}, admin_state_up=True)
    assert state() == ("DOWN", "unbound")


def test_a_port_that_is_unbound_and_bound_again_at_once_becomes_active(cloud):
    cloud.join("a")
    port = cloud.admin.create("ports", {"binding:host_id": "a"}, network_id=cloud.admin.create("networks")["id"])
    cloud.settle()

    for name in ("", "a"):
        cloud.admin.update("ports", port["id"], {"binding:host_id": name})

    cloud.settle()
    assert cloud.admin.get(f"/ports/{port['id']}")["status"] == "ACTIVE"
