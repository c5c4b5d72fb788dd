"""A port's bindings, as Nova uses them for a live migration."""

import pytest

from netmuster.model.wanted import Endpoint, Port
from netmuster.server.store.tables import remnants


@pytest.fixture
def fleet(cloud):
    hosts = {name: cloud.join(name) for name in "ab"}
    network, _ = cloud.admin.network_with_subnet(enable_dhcp=False)
    port = cloud.admin.create("ports", {"binding:host_id": "a", "binding:profile": {"n": 1}}, network_id=network["id"])
    return hosts, port, f"/ports/{port['id']}/bindings"


def places(cloud, path):
    cloud.settle()
    return {each["host"]: each["status"] for each in cloud.admin.get(path)}


def test_the_destination_is_wired_and_gets_the_traffic_once_it_is_activated(cloud, fleet):
    (hosts, port, path), admin = fleet, cloud.admin

    made = admin.expect(201, "POST", path, {"binding": {"host": "b", "vnic_type": "normal", "profile": {"n": 2}}})

    details = {"port_filter": True, "connectivity": "l2"}
    own = {"host": "b", "status": "INACTIVE", "profile": {"n": 2}}
    assert made["binding"] == own | {"vif_type": "bridge", "vif_details": details, "vnic_type": "normal"}
    assert places(cloud, f"{path}?status=ACTIVE") == {"a": "ACTIVE"}
    assert hosts["b"].wanted(Port)[port["id"]].standby_for == hosts["b"].wanted(Endpoint)[port["id"]].host_id

    assert admin.expect(200, "PUT", f"{path}/b/activate")["binding"]["status"] == "ACTIVE"
    shown = admin.get(f"/ports/{port['id']}")
    assert (shown["binding:host_id"], shown["binding:profile"], shown["status"]) == ("b", {"n": 2}, "ACTIVE")
    assert places(cloud, path) == {"a": "INACTIVE", "b": "ACTIVE"}
    assert hosts["a"].wanted(Endpoint)[port["id"]].host_id == hosts["b"].id
    assert admin.refused(409, "PUT", f"{path}/b/activate")["type"] == "PortBindingAlreadyActive"
    assert admin.expect(200, "PUT", f"{path}/a", {"binding": {"profile": None}})["binding"]["profile"] == {}

    admin.expect(204, "DELETE", f"{path}/a")
    assert (places(cloud, path), hosts["a"].wanted(Port)) == ({"b": "ACTIVE"}, {})
    assert admin.refused(404, "GET", f"{path}/a")["type"] == "PortBindingNotFound"
    assert cloud.events("move") == [f"Port {port['id']} moved from a to b, as its binding there became active."]


def test_a_binding_that_could_not_work_is_refused(cloud, fleet):
    _, _, path = fleet
    cloud.join("outsider", admit=False), cloud.join("dhcp-only", roles="dhcp"), cloud.join("dead").die()
    for host, words in {
        "a": "already",
        "none": "no host",
        "outsider": "member",
        "dhcp-only": "l2",
        "dead": "live",
    }.items():
        assert words in cloud.admin.refused(409, "POST", path, {"binding": {"host": host}})["message"]
    cloud.admin.refused(
        400, "POST", f"/ports/{cloud.admin.router_port('10.1.0.0/24')['id']}/bindings", {"binding": {"host": "b"}}
    )


@pytest.mark.parametrize(("host", "left"), [("b", {"b": "ACTIVE"}), (None, {})])
def test_setting_the_port_s_host_takes_up_an_inactive_binding_or_ends_them_all(cloud, fleet, host, left):
    _, port, path = fleet
    cloud.admin.expect(201, "POST", path, {"binding": {"host": "b"}})
    cloud.admin.update("ports", port["id"], {"binding:host_id": host})
    assert places(cloud, path) == left


def test_an_inactive_binding_outlasts_the_active_one_and_goes_with_its_host(cloud, fleet):
    hosts, _, path = fleet
    cloud.admin.expect(201, "POST", path, {"binding": {"host": "b"}})
    cloud.admin.expect(204, "DELETE", f"{path}/a")
    assert places(cloud, path) == {"b": "INACTIVE"}
    hosts["b"].die()
    cloud.admin.delete("hosts", hosts["b"].id)
    assert places(cloud, path) == {}


def test_a_deleted_port_s_address_waits_for_the_host_of_its_inactive_binding_too(cloud, fleet):
    hosts, port, path = fleet
    cloud.admin.expect(201, "POST", path, {"binding": {"host": "b"}})
    hosts["b"].die()
    cloud.admin.delete("ports", port["id"])
    cloud.settle()
    assert [row["host_id"] for row in cloud.rows(remnants)] == [hosts["b"].id]
