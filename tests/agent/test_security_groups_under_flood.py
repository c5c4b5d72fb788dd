"""A sender that is allowed before a change and after it loses no packet at the commit, on the real kernel."""

import re

import pytest

from netmuster.agent.linux.nft import Tables
from netmuster.agent.linux.programs import batch, run
from netmuster.client.waiting import wait_for
from netmuster.services.security_groups.agent.judging import TABLE, Judging
from netmuster.services.security_groups.agent.roster import Roster
from netmuster.services.security_groups.model import Addresses, Group, PortGroups, Rule
from tests.agent.test_security_group_tables import planner, port, state_with
from tests.support.flood import CALLER, flooding
from tests.support.own_network import in_own_network

pytestmark = pytest.mark.slow

CHANGES = 100
WIRING = [
    "link add name brq up type bridge",
    "link add name wire up master brq type veth peer name outside",
    "link add name tapweb up master brq type veth peer name guest",
    "link set outside up",
    "link set guest up",
]
WATCH = """table bridge watch {
    chain before { type filter hook forward priority -20; udp dport 7000 counter; }
    chain after { type filter hook forward priority 20; udp dport 7000 counter drop; }
}"""
# The longer a packet takes from the first remote's rule to the second's, the likelier it is to meet a commit.
RULES = (
    Rule("first", "ingress", 4, remote_id="first"),
    *(Rule(f"other{n}", "ingress", 4, 17, (n, n)) for n in range(1, 49)),
    Rule("second", "ingress", 4, remote_id="second"),
)


def table_with_the_sender(remote, address):
    receiver = port("web"), PortGroups("web", ("web",)), Group("web", False, RULES)
    plan, roster = planner().plan(state_with(*receiver, Addresses("sender", remote, (address,)))), Roster()
    roster.follow(plan, {})
    return Judging().table(plan, roster.ports, ())


def sent_and_passed():
    return [int(count) for count in re.findall(r"packets (\d+)", run("nft", "list", "table", "bridge", "watch"))]


@pytest.mark.parametrize(
    "places",
    [
        pytest.param([("first", CALLER), ("second", CALLER)], id="two groups"),
        pytest.param([("second", CALLER), ("second", "198.18.0.0/24")], id="an address and a prefix"),
        pytest.param([("first", "198.18.0.0/25"), ("second", "198.18.0.0/24")], id="two prefixes"),
    ],
)
@in_own_network
def test_no_packet_is_lost_as_the_sender_moves_between(places):
    batch("ip", WIRING)
    run("nft", "--file", "-", input=WATCH)
    tables, states = Tables(), [table_with_the_sender(*place) for place in places]
    tables.keep(TABLE, states[0])

    with flooding():
        before = wait_for(lambda: sent_and_passed()[0], "the flood")
        for change in range(1, CHANGES + 1):
            tables.keep(TABLE, states[change % 2])
    run("ip", "link", "del", "outside")  # It returns once no packet is under way.

    sent, passed = sent_and_passed()
    assert (sent - before > CHANGES, sent - passed) == (True, 0)
