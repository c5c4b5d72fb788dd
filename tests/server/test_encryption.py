"""The server's part in encrypted tunnels. Hosts say here what real ones would."""

import dataclasses
import os
from base64 import b64encode

import pytest
from msgspec.structs import replace

from netmuster.client.waiting import wait_for
from netmuster.model.errors import NetmusterError
from netmuster.model.grants import MemberKey
from netmuster.model.link import KeyReport
from netmuster.model.tunnel_setup import CLEAR, TunnelKeys, TunnelSetup
from tests.support.pretending import alter_reports
from tests.support.rotating import await_new_key, rotate

pytestmark = pytest.mark.slow
NONE, WIREGUARD = ({"tunnel_encryption": choice} for choice in ("none", "wireguard"))
DAY = 24 * 3600


def setup(host):
    return TunnelSetup.of(host.simulated.host.wanted)


def say(cloud, host, **facts):
    facts = {"is_simulated": False, **facts}
    alter_reports(cloud, host, lambda it: dataclasses.replace(it, facts=replace(it.facts, **facts)))


def join(cloud, name, admit=True, **facts):
    host = cloud.new_host(name, token=cloud.admin.create("join_tokens", admit=admit)["token"])
    say(cloud, host, **facts)
    return host.start()


def listen(cloud, host, *paths, behind=(), key=None):
    """Returns the keys that the server then publishes for it."""
    keys = {path: (key or b64encode(os.urandom(32)).decode()) if path else "" for path in paths}
    problem = os.urandom(4).hex()  # Shows when the server has taken this in.
    say(cloud, host, tunnel_keys=KeyReport(setup(host).epoch, keys, tuple(it.id for it in behind)), problems=(problem,))
    wait_for(lambda: problem in cloud.admin.get(f"/hosts/{host.id}")["problems"], "the host's word")
    cloud.settle()
    return host.wanted(TunnelKeys)[host.id].keys


def await_change(cloud):
    wait_for(lambda: not cloud.status()["tunnels"]["under_way"], "the change to end")
    cloud.settle()


def test_a_new_fleet_is_encrypted_and_each_keeps_what_it_has(cloud):
    def state():
        return cloud.status()["tunnels"]["encryption"], cloud.admin.create("networks")["mtu"]

    assert state() == ("wireguard", 1390)
    cloud.admin.refused(400, "POST", "/networks", {"network": {"mtu": 1391}})
    cloud.start(midonet=NONE)
    await_change(cloud)
    cloud.start()
    assert state() == ("none", 1450)
    cloud.admin.refused(409, "POST", "/tunnel_keys/rotate")


def test_a_conversion_is_refused_with_the_networks_whose_mtu_is_in_the_way(cloud):
    await_change(cloud.start(midonet=NONE))
    wide, narrow = (cloud.admin.create("networks", name=f"n{mtu}", mtu=mtu) for mtu in (1391, 1390))
    local = cloud.admin.create("networks", **{"provider:network_type": "local"})

    with pytest.raises(NetmusterError, match="an MTU of 1390") as refusal:
        cloud.start(midonet=WIREGUARD)

    assert [it["id"] in str(refusal.value) for it in (wide, narrow, local)] == [True, False, False]
    assert cloud.start().status()["tunnels"]["encryption"] == "none"
    cloud.start(midonet=WIREGUARD, default={"global_physnet_mtu": 1501})
    assert cloud.status()["tunnels"]["encryption"] == "wireguard"


def test_the_clear_is_closed_once_no_pair_needs_it_and_nobody_falls_back_to_it(cloud):
    await_change(cloud.start(midonet=NONE))
    first, old = join(cloud, "first"), join(cloud, "old", can_encrypt=None)
    with pytest.raises(NetmusterError, match="knows only the port 4789: old"):
        cloud.start(vxlan={"udp_dstport": 8472})
    cloud.start(midonet=WIREGUARD).settle()
    goal, late = setup(first).goal, join(cloud, "late")

    assert listen(cloud, late, goal, CLEAR).keys() == {goal}
    assert listen(cloud, first, goal, CLEAR, behind=[old]).keys() == {goal, CLEAR}
    assert "Not all tunnels are encrypted yet. old must be upgraded." in cloud.status()["faults"]
    assert "last change" in cloud.admin.refused(409, "POST", "/tunnel_keys/rotate")["message"]
    listen(cloud, old, goal, CLEAR)
    assert cloud.status()["tunnels"]["waiting_for"] == ["first has yet to reach old on UDP port 4787."]

    listen(cloud, first, goal, CLEAR)
    await_change(cloud)
    assert setup(first).paths == (goal,)
    assert listen(cloud, first, goal, CLEAR).keys() == {goal}


@pytest.mark.parametrize("settings", [{}, {"midonet": NONE, "vxlan": {"udp_dstport": 8472}}], ids=["encrypted", "port"])
def test_a_host_of_the_last_release_is_kept_out_of_tunnels_that_it_would_build_wrongly(cloud, settings):
    await_change(cloud.start(**settings))
    with pytest.raises(NetmusterError, match="Upgrade it"):
        join(cloud, "joining", can_encrypt=None)
    waiting = join(cloud, "waiting", admit=False, can_encrypt=None)
    membership = {"agent_membership": {"agent_id": waiting.id, "ip_address": waiting.address}}
    assert cloud.admin.refused(409, "POST", "/agent_memberships", membership)["type"] == "HostTooOld"

    downgraded = join(cloud, "downgraded")
    downgraded.die()
    say(cloud, downgraded, can_encrypt=None)
    with pytest.raises(NetmusterError, match="Upgrade it"):
        downgraded.start()


def test_keys_rotate_each_month_and_wait_for_no_host_that_is_off(cloud):
    cloud.start(token={"expiration": 100 * DAY})
    first, second = join(cloud, "first"), join(cloud, "second")
    (key,) = listen(cloud, first, 1).values()
    assert cloud.admin.get(f"/hosts/{first.id}")["wireguard_key"] == key
    assert listen(cloud, second, 1, key=key) == {}  # It would take the first one's place with their peers.
    listen(cloud, second, 1)
    second.die()

    cloud.advance(30 * DAY)
    wait_for(lambda: setup(first).paths == (2, 1), "the rotation")
    listen(cloud, first, 2, 1, behind=[second])
    assert "The rotation of the tunnels is not over. second is not alive." in cloud.status()["warnings"]

    cloud.admin.update("hosts", second.id, fenced=True)
    await_change(cloud)
    assert setup(first).paths == (2,)


def test_a_host_that_cannot_encrypt_gets_no_work(cloud):
    host = join(cloud, "bare", can_encrypt=False)
    network, _ = cloud.admin.network_with_subnet("10.0.0.0/24")
    assert cloud.hosts_of(f"/networks/{network['id']}/dhcp-agents") == []

    say(cloud, host)
    wait_for(lambda: cloud.hosts_of(f"/networks/{network['id']}/dhcp-agents") == ["bare"], "its work")


def test_a_host_s_new_key_brings_new_tunnel_keys_after_any_change_that_is_under_way(cloud):
    host = join(cloud.start(midonet={"tunnel_key_days": 0}), "first")
    listen(cloud, host, 1)

    rotate(cloud, "host", host)
    wait_for(lambda: setup(host).paths == (2, 1), "the rotation")
    rotate(cloud, "host", host)
    listen(cloud, host, 2, 1)

    wait_for(lambda: setup(host).paths == (3, 2), "another")
    listen(cloud, host, 3, 2)
    await_change(cloud)
    assert setup(host).paths == (3,)
    renewed = await_new_key(cloud, host).public_key
    wait_for(lambda: host.wanted(MemberKey)[host.id].public_key == renewed, "the key to be published")
