"""What a claim closes stays closed until its own token goes, on the real kernel."""

import re
import socket
from contextlib import suppress

import pytest

from netmuster.agent.linux.bridges import Bridges
from netmuster.agent.linux.devices import Devices
from netmuster.agent.linux.frames import CLAIM_TYPE
from netmuster.agent.linux.nft import Tables
from netmuster.agent.linux.programs import batch, run
from netmuster.agent.takeover.fence import TABLE, Fence
from netmuster.client.waiting import wait_for
from netmuster.model.settings import LinuxBridge
from tests.support.own_network import in_own_network

STAY, NEXT_STAY, ADDRESS, OTHER = (f"0{n}" * 16 for n in range(1, 5))


class Host:
    """A bridge with a router's port, and the port by which claims come."""

    def __init__(self):
        commands = ["link add name br0 up type bridge"]
        for name in ("router", "uplink"):
            commands += [
                f"link add name {name} master br0 up type veth peer name far-{name}",
                f"link set far-{name} up",
            ]
        batch("ip", commands)
        self.lowered = []
        self.restart()

    def restart(self):
        self.tables = Tables(is_shared=True)
        self._fence = Fence(self.tables, Bridges(LinuxBridge(), Devices()))

    def hold(self, generation="first", **tokens):
        self._fence.hold(
            tokens, generation, lambda devices: self.lowered.extend((it, self.is_fenced) for it in devices)
        )

    def claim(self, token):
        def is_heard():
            with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire, suppress(OSError):
                wire.sendto(b"\xff" * 6 + b"\2" * 6 + CLAIM_TYPE.to_bytes(2) + bytes.fromhex(token), ("far-uplink", 0))
            return token.lstrip("0") in self.heard

        wait_for(is_heard, "the claim")

    @property
    def heard(self):
        return re.search(r"set heard.*?\n\t}", run("nft", "list", "table", *TABLE.split()), re.DOTALL)[0]

    @property
    def is_fenced(self):
        return '"router"' in run("nft", "list", "set", *TABLE.split(), "fenced")


@in_own_network
def test_nothing_but_its_own_token_opens_a_fenced_device():
    host = Host()
    host.hold(router={STAY})
    host.claim(STAY)

    host.hold(router={STAY}, guest={OTHER})
    host.hold(router={STAY, ADDRESS})
    host.hold(router={STAY})
    for script in ("add table ip docker", f"flush chain {TABLE} forward"):
        run("nft", script)
        host.tables.repair()
    host.restart()
    host.hold(router={STAY}, guest={OTHER})

    assert (host.is_fenced, host.lowered) == (True, [])


@pytest.mark.parametrize(
    "then",
    [{"router": {NEXT_STAY, ADDRESS}}, {}, {"router": {STAY}, "generation": "second"}],
    ids=["renewed", "gone", "restored"],
)
@pytest.mark.parametrize("is_restarted", [False, True])
@in_own_network
def test_a_device_is_lowered_and_then_let_go_when_its_stay_ends(then, is_restarted):
    host = Host()
    host.hold(router={STAY, ADDRESS})
    host.claim(STAY)
    if is_restarted:
        host.restart()

    host.hold(**then)

    assert (host.is_fenced, host.lowered, host.tables.are_intact()) == (False, [("router", True)], True)
    assert "elements" not in host.heard


@in_own_network
def test_a_device_that_was_claimed_twice_waits_for_both_tokens_to_go():
    host = Host()
    host.hold(router={STAY, ADDRESS})
    host.claim(STAY), host.claim(ADDRESS)

    host.hold(router={STAY})
    assert host.is_fenced
    host.hold(router={NEXT_STAY})
    assert not host.is_fenced


@in_own_network
def test_after_a_flush_the_next_claim_closes_the_device_again():
    host = Host()
    host.hold(router={STAY})
    host.claim(STAY)

    run("nft", "flush ruleset")
    host.tables.repair()
    assert not host.is_fenced
    host.claim(STAY)
    assert host.is_fenced
