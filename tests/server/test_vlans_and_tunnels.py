"""VLAN networks, and what hosts hear of each other's tunnels."""

import pytest

from netmuster.client.waiting import wait_for
from netmuster.model.agents import L2_AGENT
from netmuster.model.wanted import Tunnels
from netmuster.server.store.tables import nsdb_host_tunnels

TYPE, PHYSICAL, SEGMENT = "provider:network_type", "provider:physical_network", "provider:segmentation_id"


def vlan(physical, number=None):
    return {TYPE: "vlan", PHYSICAL: physical, SEGMENT: number}


def test_a_vlan_is_unique_on_its_physical_network_only(shared_cloud):
    admin = shared_cloud.admin

    network = admin.create("networks", vlan("left", 4094))

    assert (network[TYPE], network[PHYSICAL], network[SEGMENT], network["mtu"]) == ("vlan", "left", 4094, 1500)
    assert admin.refused(409, "POST", "/networks", {"network": vlan("left", 4094)})["type"] == "VlanIdInUse"
    for other in (vlan("right", 4094), {TYPE: "flat", PHYSICAL: "left"}, {TYPE: "vxlan", SEGMENT: 4094}):
        admin.create("networks", other)
    admin.delete("networks", network["id"])
    admin.create("networks", vlan("left", 4094))


@pytest.mark.parametrize("asked", [vlan(None, 5), vlan("left", 0), vlan("left", 4095), vlan("left", "five")])
def test_bad_vlans(shared_cloud, asked):
    assert "provider:" in shared_cloud.admin.refused(400, "POST", "/networks", {"network": asked})["message"]


def test_only_an_administrator_chooses_a_vlan(shared_cloud):
    shared_cloud.member.refused(403, "POST", "/networks", {"network": vlan("left", 5)})


def test_vlans_come_from_the_ranges_of_their_physical_network(cloud):
    cloud.start(ml2_type_vlan={"network_vlan_ranges": "left:5:6, right:5:5, left:9:9, bare"})
    cloud.admin.create("networks", vlan("left", 6))

    made = [cloud.admin.create("networks", vlan(physical)) for physical in ("left", "left", "right")]

    assert {(each[PHYSICAL], each[SEGMENT]) for each in made} == {("left", 5), ("left", 9), ("right", 5)}
    for physical in ("left", "bare", "unlisted"):
        refusal = cloud.admin.refused(409, "POST", "/networks", {"network": vlan(physical)})
        assert (refusal["type"], "network_vlan_ranges" in refusal["message"]) == ("NoNetworkAvailable", True)


def test_a_hosts_tunnels_bear_on_its_peers_only_and_outlast_its_agent(cloud):
    a, b, apart = (cloud.join(name) for name in "abc")
    network = cloud.admin.create("networks")
    for host in (a, b):
        cloud.admin.create("ports", {"network_id": network["id"], "binding:host_id": host.name})
    cloud.settle()

    def tunnel_types():
        return [host.agent(L2_AGENT.agent_type)["configurations"]["tunnel_types"] for host in (a, b, apart)]

    def await_types(*types):
        """A conversion takes several rounds, and the hosts are in sync between them."""
        wait_for(lambda: tunnel_types() == list(types), f"the tunnel types {types}")
        cloud.settle()
        assert tunnel_types() == list(types)

    b.stop()
    cloud.start(midonet={"tunnel_protocol": "gre"}).settle()

    await_types(["gre", "vxlan"], ["vxlan"], ["gre"])
    assert a.wanted(Tunnels)[b.id] == Tunnels(b.id, "vxlan", ("vxlan",))
    b.start()
    await_types(["gre"], ["gre"], ["gre"])
    cloud.admin.delete("hosts", b.id)
    assert {row["id"] for row in cloud.rows(nsdb_host_tunnels)} == {a.id, apart.id}
