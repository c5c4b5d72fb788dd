import asyncio

import pytest

from netmuster.client.waiting import wait_for
from netmuster.model.grants import MemberKey
from netmuster.model.wanted import Endpoint, Member, Network, Port, Subnet, Tunnels, TunnelZone
from netmuster.server.fleet import nsdb
from netmuster.server.fleet.memberships import admit
from netmuster.server.store import tables
from netmuster.services.dhcp.model import Lease

PATH = "/agent_memberships"


def body(agent_id, ip_address):
    return {"agent_membership": {"agent_id": agent_id, "ip_address": ip_address}}


def plug(cloud, network, host):
    return cloud.admin.create("ports", {"binding:host_id": host.name}, network_id=network["id"])


def consumed(cloud):
    wait_for(lambda: not cloud.call(cloud.server.database.read(nsdb.is_behind)), "the cluster to consume its tasks")


def test_create_list_show_delete(cloud):
    admin, hosts = cloud.admin, [cloud.join(name, admit=False) for name in "abc"]

    made = [admin.create("agent_memberships", agent_id=host.id, ip_address=host.address) for host in hosts]

    first = made[0]
    assert first == {"id": first["id"], "agent_id": hosts[0].id, "ip_address": hosts[0].address}
    assert admin.expect(200, "GET", f"{PATH}/{first['id']}.json") == {"agent_membership": first}
    assert admin.pages(f"{PATH}?sort_key=ip_address&sort_dir=desc&limit=2") == made[::-1]
    assert admin.expect(200, "GET", f"{PATH}?agent_id={hosts[0].id}") == {"agent_memberships": [first]}
    (zone,) = cloud.rows(tables.tunnel_zones)
    row = {"id": first["id"], "host_id": hosts[0].id, "tunnel_zone_id": zone["id"], "ip_address": hosts[0].address}
    assert row in cloud.rows(tables.tunnel_zone_hosts)
    admin.refused(405, "PUT", f"{PATH}/{first['id']}", body(hosts[0].id, "192.0.2.200"))
    admin.refused(404, "GET", "/tunnel_zones")
    admin.delete("agent_memberships", first["id"])
    admin.refused(404, "GET", f"{PATH}/{first['id']}")
    admin.refused(404, "DELETE", f"{PATH}/{first['id']}")


def test_refusals(shared_cloud):
    admin, member, host = shared_cloud.admin, shared_cloud.join("in"), shared_cloud.join("out", admit=False)
    before = admin.get(PATH)

    for address in ("2001:db8::1", "192.0.2.256", "192.0.2.0/24", "", None, 5, "224.0.0.1", "0.0.0.0"):
        assert "ip_address" in admin.refused(400, "POST", PATH, body(host.id, address))["message"]
    for partial in ({"agent_id": host.id}, {"ip_address": host.address}):
        admin.refused(400, "POST", PATH, {"agent_membership": partial})
    for agent_id in ("junk", host.agent("DHCP agent")["id"]):
        admin.refused(404, "POST", PATH, body(agent_id, host.address))
    admin.refused(409, "POST", PATH, body(member.id, host.address))
    admin.refused(409, "POST", PATH, body(host.id, member.address))
    shared_cloud.member.refused(403, "POST", PATH, body(host.id, host.address))
    assert admin.get(PATH) == before


def test_an_address_that_the_host_lacks_is_accepted_and_flagged(shared_cloud):
    host = shared_cloud.join("elsewhere", admit=False)

    shared_cloud.admin.expect(201, "POST", PATH, body(host.id, "198.51.100.9"))

    assert "198.51.100.9" in shared_cloud.admin.get(f"/hosts/{host.id}")["problems"][0]


def test_each_start_applies_the_tunnel_protocol(cloud):
    host = cloud.join("a")
    (zone,) = cloud.rows(tables.tunnel_zones)
    assert (zone["name"], zone["type"]) == ("DEFAULT", "VXLAN")

    for settings, type in [({"tunnel_protocol": "gre"}, "GRE"), ({}, "VXLAN")]:
        cloud.start(midonet=settings).settle()

        assert cloud.rows(tables.tunnel_zones) == [zone | {"type": type}]
        wait_for(lambda: cloud.rows(tables.nsdb_tunnel_zones) == cloud.rows(tables.tunnel_zones), "the cluster's copy")
        assert host.wanted(TunnelZone)[zone["id"]].protocol == type.lower()
    tasks = [
        (task["type"], task["data"]["type"]) for task in cloud.rows(tables.tasks) if task["data_type"] == "tunnel_zone"
    ]
    assert tasks == [("CREATE", "VXLAN"), ("UPDATE", "GRE"), ("UPDATE", "VXLAN")]


def test_tasks_are_consumed_in_order_and_once_across_a_crash(cloud):
    first, second = cloud.join("a", admit=False), cloud.join("b", admit=False)
    database = cloud.server.database

    def hand_an_address_over(tx):
        # Out of order, or twice, these would break the NSDB's unique keys.
        tx.delete(tables.tunnel_zone_hosts, admit(tx, first.id, first.address))
        admit(tx, second.id, first.address)

    def consume_and_crash(tx):
        nsdb.consume(tx)
        assert len(tx.find(tables.nsdb_tunnel_zone_hosts)) == 1
        raise ConnectionError

    async def story():
        # Queued together, so that the server's own consumer cannot come in between.
        steps = (
            hand_an_address_over,
            consume_and_crash,
            lambda tx: (nsdb.is_behind(tx), tx.find(tables.nsdb_tunnel_zone_hosts)),
        )
        return await asyncio.gather(*map(database.write, steps), return_exceptions=True)

    _, crash, afterwards = cloud.call(story())

    assert isinstance(crash, ConnectionError)
    assert afterwards == (True, [])
    consumed(cloud.start())
    assert cloud.rows(tables.nsdb_tunnel_zone_hosts) == cloud.rows(tables.tunnel_zone_hosts)
    tasks = [task["type"] for task in cloud.rows(tables.tasks) if task["data_type"] == "tunnel_zone_host"]
    assert tasks == ["CREATE", "DELETE", "CREATE"]


def test_the_journal_is_pruned_and_nothing_is_lost_by_it(cloud):
    cloud.start(default={"journal_length": 5})
    host = cloud.join("a")
    network = cloud.admin.create("networks")

    cloud.admin.expect(201, "POST", "/ports", {"ports": [{"network_id": network["id"], "binding:host_id": "a"}] * 30})

    wait_for(lambda: len(cloud.rows(tables.tasks)) <= 5, "pruning")
    cloud.settle()
    assert len(host.wanted(Port)) == 30
    assert cloud.rows(tables.nsdb_tunnel_zone_hosts) == cloud.rows(tables.tunnel_zone_hosts)


@pytest.mark.parametrize("history", ["never admitted", "evicted"])
def test_a_host_that_is_no_member_has_no_state_and_no_peers(cloud, history):
    peer, host = cloud.join("peer"), cloud.join("host", admit=history == "evicted")
    network, _ = cloud.admin.network_with_subnet(enable_dhcp=False)
    _, port = plug(cloud, network, peer), plug(cloud, network, host)
    cloud.settle()

    for membership in cloud.admin.get(f"{PATH}?agent_id={host.id}"):
        cloud.admin.delete("agent_memberships", membership["id"])

    cloud.settle()
    assert not any(host.wanted(type) for type in (TunnelZone, Member, Network, Subnet, Port, Endpoint, Lease))
    assert peer.wanted(Member).keys() == {peer.id}
    assert cloud.admin.get(f"/ports/{port['id']}")["status"] == "DOWN"
    cloud.admin.expect(201, "POST", PATH, body(host.id, host.address))
    cloud.settle()
    assert peer.wanted(Member).keys() == host.wanted(Member).keys() == {peer.id, host.id}
    assert cloud.admin.get(f"/ports/{port['id']}")["status"] == "ACTIVE"


def hosts_of_endpoints(host):
    return {each.host_id for each in host.wanted(Endpoint).values()}


def test_a_host_gets_only_what_concerns_it(cloud):
    dhcp, compute, apart = cloud.join("dhcp"), cloud.join("compute", roles="l2"), cloud.join("apart", roles="l2")
    (served, _), other = cloud.admin.network_with_subnet(), cloud.admin.create("networks")
    port, _ = plug(cloud, served, compute), plug(cloud, other, apart)
    cloud.settle()

    assert compute.wanted(Network).keys() == dhcp.wanted(Network).keys() == {served["id"]}
    assert hosts_of_endpoints(compute) == {compute.id, dhcp.id}
    assert compute.wanted(Port).keys() == {port["id"]}
    assert port["id"] in dhcp.wanted(Lease)
    assert (apart.wanted(Network).keys(), hosts_of_endpoints(apart)) == ({other["id"]}, {apart.id})
    cloud.admin.delete("ports", port["id"])
    cloud.settle()
    assert (compute.wanted(Network), hosts_of_endpoints(dhcp)) == ({}, {dhcp.id})


def test_two_members_know_each_other_only_if_they_have_to_speak(cloud):
    hosts = [cloud.join(f"h{n}", roles="l2") for n in range(18)]
    wait_for(lambda: {len(it.wanted(Member)) for it in hosts} == {15}, "seven on each side of the ring")
    one = hosts[0]
    far = next(it for it in hosts if it.id not in one.wanted(Member))

    network = cloud.admin.create("networks")
    plug(cloud, network, one), plug(cloud, network, far)
    cloud.settle()

    known = {(host.id, id) for host in hosts for id in host.wanted(Member)}
    assert known == {(other, id) for id, other in known}
    assert (one.id, far.id) in known
    assert len(known) == 18 * 15 + 2
    for kind in (MemberKey, Tunnels):
        assert all(host.wanted(kind).keys() == host.wanted(Member).keys() for host in hosts)
