"""Which addresses are given out, and at what cost."""

from ipaddress import IPv4Address

import pytest

from netmuster.client.waiting import wait_for
from netmuster.model.link import HostInterface
from netmuster.server.networks import occupancy, subnet_rules
from netmuster.server.store.tables import servers

PUBLIC = {"provider:network_type": "flat", "provider:physical_network": "public", "router:external": True}


def floating_ips(caller, network, count):
    made = (caller.create("floatingips", floating_network_id=network["id"]) for _ in range(count))
    return [each["floating_ip_address"] for each in made]


def has_addresses(cloud, host, *addresses):
    host.stop()
    host.simulated.interfaces.append(HostInterface("eth9", addresses))
    host.simulated.link.latest = host.simulated.report()
    host.start()


def test_a_physical_network_gives_out_no_address_of_a_member_or_a_server(cloud):
    admin, hosts = cloud.admin, [cloud.join(name) for name in "abc"]
    assert [host.address for host in hosts] == ["192.0.2.1", "192.0.2.2", "192.0.2.3"]
    has_addresses(cloud, hosts[0], "192.0.2.5")
    assert "127.0.0.1" in cloud.rows(servers)[0]["addresses"]
    cloud.call(cloud.server.database.write(lambda tx: tx.execute(servers.update().values(addresses=["192.0.2.6"]))))
    network, _ = admin.network_with_subnet("192.0.2.0/28", PUBLIC, gateway_ip="192.0.2.14", enable_dhcp=False)

    assert floating_ips(cloud.member, network, 3) == ["192.0.2.4", "192.0.2.7", "192.0.2.8"]
    for address in ("192.0.2.2", "192.0.2.5", "192.0.2.6"):
        port = {"network_id": network["id"], "fixed_ips": [{"ip_address": address}]}
        assert "the fleet's own machines" in admin.refused(409, "POST", "/ports", {"port": port})["message"]
    overlay, _ = admin.network_with_subnet("192.0.2.0/28", enable_dhcp=False)
    assert admin.create("ports", network_id=overlay["id"])["fixed_ips"][0]["ip_address"] == "192.0.2.2"


def test_a_host_cannot_come_to_an_address_that_is_given_out(cloud):
    admin, member, newcomer = cloud.admin, cloud.join("a"), cloud.join("b", admit=False)
    network, _ = admin.network_with_subnet("198.18.0.0/24", PUBLIC, enable_dhcp=False)
    floating = admin.create("floatingips", floating_network_id=network["id"])
    address = floating["floating_ip_address"]

    body = {"agent_membership": {"agent_id": newcomer.id, "ip_address": address}}
    assert floating["id"] in admin.refused(409, "POST", "/agent_memberships", body)["message"]
    has_addresses(cloud, member, address)
    assert floating["id"] in wait_for(lambda: cloud.status()["faults"], "the clash")[0]
    admin.delete("floatingips", floating["id"])
    cloud.await_calm()


@pytest.mark.parametrize("is_first_subnet_full", [False, True])
def test_a_bulk_request_looks_at_each_address_once(cloud, monkeypatch, is_first_subnet_full):
    admin, looked_at = cloud.admin, []
    network, subnet = admin.network_with_subnet("10.0.0.0/23", enable_dhcp=False)
    wide = {"network_id": network["id"], "fixed_ips": [{"subnet_id": subnet["id"]}] * 50}
    admin.create("subnets", network_id=network["id"], cidr="10.1.0.0/16", ip_version=4, enable_dhcp=False)
    for _ in range(2):
        admin.create("ports", network_id=network["id"])
    admin.delete("ports", admin.get("/ports?fixed_ips=ip_address=10.0.0.2")[0]["id"])
    monkeypatch.setattr(occupancy, "spell", lambda *it: looked_at.append(it) or subnet_rules.spell(*it))

    bulk = [wide] * 10 + [{"network_id": network["id"]}] * (100 if is_first_subnet_full else 0)
    made = admin.expect(201, "POST", "/ports", {"ports": bulk})["ports"]

    given = [IPv4Address(ip["ip_address"]) for port in made for ip in port["fixed_ips"]]
    assert len(set(given)) == len(given) == 500 + len(bulk[10:])
    assert IPv4Address("10.0.0.2") in given
    assert len(looked_at) <= len(given) + 10
