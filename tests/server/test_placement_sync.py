import uuid

import pytest

from netmuster.client.waiting import wait_for
from netmuster.model.errors import NetmusterError
from netmuster.services.placement.server.client import PlacementClient
from netmuster.services.placement.server.tables import placement_syncs
from tests.support.placement import Placement

pytestmark = pytest.mark.slow

L2, EGRESS, INGRESS = "Linux bridge agent", "NET_BW_EGR_KILOBIT_PER_SEC", "NET_BW_IGR_KILOBIT_PER_SEC"


@pytest.fixture(scope="module")
def placement(tmp_path_factory, database_kind):
    """A new one for each kind of database, whose hosts have the same names."""
    placement = Placement(tmp_path_factory.mktemp("placement")).start()
    yield placement
    placement.stop()


def start(cloud, placement, **more):
    account = {"auth_type": "admin_token", "token": "admin", "endpoint": placement.url}
    return cloud.start(default={"report_interval": 0.2}, placement=account | more)


def offering(bandwidths, **more):
    mapped = {"physical_interface_mappings": "phys-net.1:eth1"}
    return {"linux_bridge": mapped | {"resource_provider_bandwidths": bandwidths} | more}


def restart(cloud, host, **settings):
    host.die()
    return cloud.new_host(host.name, identity=host.identity, **settings).start()


def await_synced(host, expected=True):
    wait_for(lambda: host.agent(L2)["resources_synced"] is expected, f"resources_synced to be {expected}")


def totals(placement, provider):
    return {name: each["total"] for name, each in placement.part(provider, "inventories").items()}


def problems(cloud, host):
    return " ".join(cloud.admin.get(f"/hosts/{host.id}")["warnings"])


def test_nothing_is_written_until_the_root_exists(cloud, placement):
    start(cloud, placement)
    plain = cloud.join("plain")
    host = cloud.join(
        "a", **offering("eth1:1000:, rp_tunnelled:5:7", resource_provider_inventory_defaults="reserved:2")
    )
    await_synced(host, False)
    assert placement.providers("a") == {}
    assert "create_root_provider" in problems(cloud, host)

    root = placement.call("POST", "/resource_providers", {"name": "a"})
    await_synced(host)

    found = placement.providers("a")
    agent, device, tunnels = (found[f"a:{L2}{suffix}"] for suffix in ("", ":eth1", ":rp_tunnelled"))
    assert (agent["parent_provider_uuid"], device["parent_provider_uuid"]) == (root["uuid"], agent["uuid"])
    assert sorted(placement.part(device, "traits")) == ["CUSTOM_PHYSNET_PHYS_NET_1", "CUSTOM_VNIC_TYPE_NORMAL"]
    assert "CUSTOM_NETWORK_TUNNEL_PROVIDER" in placement.part(tunnels, "traits")
    assert (totals(placement, device), totals(placement, tunnels)) == ({EGRESS: 1000}, {EGRESS: 5, INGRESS: 7})
    assert placement.part(device, "inventories")[EGRESS]["reserved"] == 2
    assert problems(cloud, host) == ""
    assert plain.agent(L2)["resources_synced"] is None


def test_changes_and_removals_follow_through_an_outage(cloud, placement):
    start(cloud, placement, create_root_provider=True)
    host = cloud.join("b", **offering("eth1:10:10, rp_tunnelled:5:5"))
    await_synced(host)

    placement.stop()
    host = restart(cloud, host, **offering("eth1:20:"))
    wait_for(lambda: "Cannot reach Placement" in problems(cloud, host), "the reason")
    assert host.agent(L2)["resources_synced"] is False
    placement.start()
    await_synced(host)

    found = placement.providers("b")
    assert sorted(found) == ["b", f"b:{L2}", f"b:{L2}:eth1"]
    assert totals(placement, found[f"b:{L2}:eth1"]) == {EGRESS: 20}
    cloud.admin.delete("hosts", host.id)
    wait_for(lambda: list(placement.providers("b")) == ["b"], "the providers to go")


def test_a_restart_of_the_server_calls_nothing(cloud, placement, monkeypatch):
    start(cloud, placement, create_root_provider=True)
    await_synced(cloud.join("c", **offering("eth1:10:10")))
    provided, provide = [], PlacementClient.provide
    monkeypatch.setattr(PlacementClient, "provide", lambda it, them: (provided.extend(them), provide(it, them)))

    start(cloud, placement, create_root_provider=True)
    await_synced(cloud.join("d", **offering("eth1:10:10")))

    assert {each.root for each in provided} == {"d"}


def test_a_generation_conflict_is_retried(cloud, placement, monkeypatch):
    call, conflicts = PlacementClient._call, []

    def after_a_rival(client, method, path, body=None, **more):
        if method == "PUT" and path.endswith("/inventories") and len(conflicts) < 3:
            conflicts.append(placement.call("PUT", path, body | {"inventories": {"VCPU": {"total": 1}}}))
        return call(client, method, path, body, **more)

    monkeypatch.setattr(PlacementClient, "_call", after_a_rival)
    start(cloud, placement, create_root_provider=True)
    host = cloud.join("e", **offering("eth1:10:"))
    wait_for(lambda: host.agent(L2)["resources_synced"] is not None, "the first attempt")

    assert (host.agent(L2)["resources_synced"], len(conflicts)) == (True, 3)
    assert totals(placement, placement.providers("e")[f"e:{L2}:eth1"]) == {EGRESS: 10}


def test_a_provider_with_allocations_is_removed_once_they_are(cloud, placement):
    start(cloud, placement, create_root_provider=True)
    await_synced(host := cloud.join("f", **offering("eth1:10:")))
    claim = {placement.providers("f")[f"f:{L2}:eth1"]["uuid"]: {"resources": {EGRESS: 1}}}
    consumer = f"/allocations/{uuid.uuid4()}"
    placement.call(
        "PUT", consumer, {"allocations": claim, "consumer_generation": None, "project_id": "p", "user_id": "u"}
    )

    host = restart(cloud, host)
    wait_for(lambda: "allocations" in problems(cloud, host), "the reason")
    placement.call("DELETE", consumer)

    await_synced(host, None)
    assert list(placement.providers("f")) == ["f"]


def test_a_retired_host_s_pending_removal_spares_its_namesake(cloud, placement):
    start(cloud, placement, create_root_provider=True)
    await_synced(old := cloud.join("h", **offering("eth1:10:, rp_tunnelled:10:")))
    devices = [placement.providers("h")[f"h:{L2}:{name}"]["uuid"] for name in ("eth1", "rp_tunnelled")]
    consumer = placement.allocate({id: {EGRESS: 1} for id in devices})
    cloud.admin.delete("hosts", old.id)

    await_synced(new := cloud.join("h", **offering("eth1:20:")))
    placement.call("DELETE", f"/allocations/{consumer}")
    wait_for(lambda: len(cloud.rows(placement_syncs)) == 1, "the removal to be done")

    found = placement.providers("h")
    assert sorted(found) == ["h", f"h:{L2}", f"h:{L2}:eth1"]
    assert (totals(placement, found[f"h:{L2}:eth1"]), new.agent(L2)["resources_synced"]) == ({EGRESS: 20}, True)


def test_only_a_member_offers_anything(cloud, placement):
    start(cloud, placement, create_root_provider=True)
    stranger = cloud.join("i", admit=False, **offering("eth1:10:"))
    await_synced(cloud.join("j", **offering("eth1:10:")))
    assert (placement.providers("i"), stranger.agent(L2)["resources_synced"]) == ({}, None)

    membership = cloud.admin.create("agent_memberships", agent_id=stranger.id, ip_address=stranger.address)
    await_synced(stranger)
    cloud.admin.delete("agent_memberships", membership["id"])

    await_synced(stranger, None)
    assert list(placement.providers("i")) == ["i"]


def test_a_member_cannot_write_under_another_s_name(cloud, placement):
    def under(name, bandwidths="eth1:1:"):
        return offering(bandwidths, resource_provider_hypervisors={"eth1": name})

    start(cloud, placement, create_root_provider=True)
    await_synced(owner := cloud.join("k", **under("k.example", "eth1:10:")))
    rival, before = cloud.join("l"), placement.providers("k.example")

    for name, why in [
        ("k.example", "k uses"),
        ("k", "member's name"),
        ("k.example:eth1", "could be"),
        ("/k", "could be"),
    ]:
        rival = restart(cloud, rival, **under(name))
        wait_for(lambda name=name, it=rival: f"hypervisor {name}," in problems(cloud, it), "the refusal")
        assert why in problems(cloud, rival)
    assert (placement.providers("k.example"), placement.providers("k")) == (before, {})
    assert totals(placement, before[f"k.example:{L2}:eth1"]) == {EGRESS: 10}

    cloud.admin.delete("hosts", owner.id)
    await_synced(restart(cloud, rival, **under("k.example")))


def test_another_placement_is_synced_afresh_and_none_is_null(cloud, placement):
    start(cloud, placement, create_root_provider=True)
    await_synced(host := cloud.join("g", **offering("eth1:10:")))

    start(cloud, placement, endpoint=f"{placement.url}/elsewhere")
    await_synced(host, False)
    cloud.start()

    assert host.agent(L2)["resources_synced"] is None


def test_an_unknown_auth_type_stops_the_start(cloud):
    with pytest.raises(NetmusterError, match=r"\[placement\] auth_type.*magic"):
        cloud.start(placement={"auth_type": "magic"})
