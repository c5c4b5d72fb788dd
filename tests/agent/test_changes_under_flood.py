"""No packet meets rules that are half changed, on the real kernel."""

import re

import pytest

from netmuster.agent.linux.nft import Tables
from netmuster.agent.linux.programs import batch, run
from netmuster.client.waiting import wait_for
from netmuster.extensions import (
    Attachment,
    FixedIp,
    Interface,
    Network,
    NftChain,
    NftSet,
    NftTable,
    Port,
    rules_by_source,
)
from netmuster.services.port_forwarding.model import ForwardedAddress, Forwarding
from netmuster.services.routers.agent import nat
from netmuster.services.routers.agent.plan import RouterPlan
from netmuster.services.routers.model import GATEWAY_OWNER, FloatingIp, Router
from tests.support.flood import CALLED, MAC, flooding
from tests.support.own_network import in_own_network

pytestmark = pytest.mark.slow

GUEST = "10.0.0.99"
# A packet that is dropped leaves no connection behind, so each is the first of its own.
WATCH = """table ip watch {{ chain c {{ type filter hook prerouting priority 0; {} counter drop; counter drop; }}; }}"""
EARLY = "type filter hook prerouting priority -10"


def rules_of_a_router(floating=(), forwarded=()):
    port = Port("gateway", "public", "", MAC, (FixedIp("", "198.18.0.2"),), True, GATEWAY_OWNER, "router", 1)
    gateway = Interface("qg-", Attachment(port, Network("public", "flat", "public", None, 1500, True), {}))
    return nat.rules(RouterPlan(Router("router", "", "", True, True, (), 1), gateway, [], floating, (), forwarded))


def translating(change):
    return rules_of_a_router(
        [FloatingIp(str(n), "router", f"198.18.0.{n}", f"10.0.0.{n}", "", 1) for n in range(10 + change % 7, 100)]
    )


def forwarding_a_range(change, offset=0):
    """The flood's is the last. Others, of its own kind, come and go."""
    firsts = range(6800 + change % 7 * 10, 7001, 10)
    own = tuple(Forwarding("udp", n, n + 9, GUEST, n + offset, n + 9 + offset) for n in firsts)
    return rules_of_a_router(forwarded=[ForwardedAddress("address", "router", CALLED, own, 1)])


def forwarding_to_other_ports(change):
    return forwarding_a_range(change, offset=1)


def prefixes(change):
    return ["198.18.0.0/24", f"172.17.{change % 7}.0/24", "10.0.0.0/8"]


def marking_by_source(change):
    return NftTable(chains={"c": NftChain(list(rules_by_source(prefixes(change), "meta mark set 1")), EARLY)})


def marking_by_a_new_set(change):
    sets = {f"s{change}": NftSet("type ipv4_addr; flags interval", prefixes(change))}
    return NftTable(sets, chains={"c": NftChain([f"ip saddr @s{change} meta mark set 1"], EARLY)})


def marking_by_address_or_prefix(change):
    sets = {
        "addresses": NftSet("type ipv4_addr", ["198.18.0.1"] if change % 2 else []),
        "ranges": NftSet("type ipv4_addr; flags interval", [] if change % 2 else ["198.18.0.0/24"]),
    }
    return NftTable(sets, chains={"c": NftChain([f"ip saddr @{name} meta mark set 1" for name in sets], EARLY)})


def treated_and_missed():
    return [int(count) for count in re.findall(r"packets (\d+)", run("nft", "list", "table", "ip", "watch"))]


@pytest.mark.parametrize(
    ("rules", "treated", "changes"),
    [
        (translating, f"ip daddr {GUEST}", 600),
        (forwarding_a_range, f"ip daddr {GUEST} udp dport 7000", 100),
        (forwarding_to_other_ports, f"ip daddr {GUEST} udp dport 7001", 100),
        (marking_by_source, "meta mark 1", 100),
        (marking_by_a_new_set, "meta mark 1", 100),
        (marking_by_address_or_prefix, "meta mark 1", 100),
    ],
)
@in_own_network
def test_no_packet_is_missed(rules, treated, changes):
    batch("ip", [f"link add name qg-gateway address {MAC} up type veth peer name outside", "link set outside up"])
    run("nft", "--file", "-", input=WATCH.format(treated))
    tables = Tables()
    tables.keep("inet netmuster", rules(0))
    with flooding():
        before = wait_for(lambda: treated_and_missed()[0], "the flood")
        for change in range(1, changes + 1):
            tables.keep("inet netmuster", rules(change))
        after, missed = treated_and_missed()

    print(f"{after - before} packets during {changes} changes.")
    assert (after - before > changes, missed) == (True, 0)
