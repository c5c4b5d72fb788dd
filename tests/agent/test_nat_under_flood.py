"""No new connection misses its translation while a router's floating IPs change, on the real kernel."""

import multiprocessing
import re
import socket
import struct

import pytest

from netmuster.agent.linux.frames import checksum
from netmuster.agent.linux.nft import Tables
from netmuster.agent.linux.programs import batch, run
from netmuster.client.waiting import wait_for
from netmuster.extensions import Attachment, FixedIp, Interface, Network, Port
from netmuster.services.routers.agent import nat
from netmuster.services.routers.agent.plan import RouterPlan
from netmuster.services.routers.model import GATEWAY_OWNER, FloatingIp, Router
from tests.support.own_network import in_own_network

pytestmark = pytest.mark.slow

MAC, CALLED, GUEST = "02:00:00:00:00:01", "198.18.0.99", "10.0.0.99"
CHANGES, MOST_PACKETS = 600, 10**8
# A packet that is dropped leaves no connection behind, so each is the first of its own.
WATCH = f"""table ip watch {{ chain c {{
    type filter hook prerouting priority 0; ip daddr {GUEST} counter drop; counter drop
}}; }}"""


def rules(numbers):
    port = Port("gateway", "public", "", MAC, (FixedIp("", "198.18.0.2"),), True, GATEWAY_OWNER, "router", 1)
    gateway = Interface("qg-", Attachment(port, Network("public", "flat", "public", None, 1500, True), {}))
    floating = [FloatingIp(str(n), "router", f"198.18.0.{n}", f"10.0.0.{n}", "", 1) for n in numbers]
    return nat.rules(RouterPlan(Router("router", "", "", True, True, (), 1), gateway, [], floating))


def flood():
    header = struct.pack("!BxH4xBB2x4s4s", 0x45, 28, 64, 17, *map(socket.inet_aton, ("198.18.0.1", CALLED)))
    packet = header[:10] + checksum(header) + header[12:] + struct.pack("!HHH2x", 7000, 7000, 8)
    with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as wire:
        for _ in range(MOST_PACKETS):
            wire.sendto(packet, ("outside", 0x0800, 0, 0, bytes.fromhex(MAC.replace(":", ""))))


def translated_and_missed():
    return [int(count) for count in re.findall(r"packets (\d+)", run("nft", "list", "table", "ip", "watch"))]


@in_own_network
def test_no_connection_misses_its_translation():
    batch("ip", [f"link add name qg-gateway address {MAC} up type veth peer name outside", "link set outside up"])
    run("nft", "--file", "-", input=WATCH)
    tables = Tables()
    tables.keep("inet netmuster", rules(range(10, 100)))
    flooding = multiprocessing.get_context("fork").Process(target=flood)
    flooding.start()
    try:
        before = wait_for(lambda: translated_and_missed()[0], "the flood")
        for change in range(CHANGES):
            tables.keep("inet netmuster", rules(range(10 + change % 7, 100)))
        translated, missed = translated_and_missed()
        assert flooding.is_alive()
    finally:
        flooding.kill()
        flooding.join()

    print(f"{translated - before} new connections during {CHANGES} changes.")
    assert (translated - before > CHANGES, missed) == (True, 0)
