import json
import subprocess

import pytest

from netmuster.agent.linux.foreign_rules import Ruleset, packet

pytestmark = pytest.mark.slow

USUAL = 'iif "lo" accept; ct state established,related accept; ct state invalid drop; tcp dport 22 accept;'


@pytest.mark.parametrize(
    ("rules", "dropped"),
    [
        ("ip saddr 203.0.113.7 drop; tcp dport 4789 drop;", []),
        ("udp dport 4789 drop;", ["tunnels"]),
        ("icmp type echo-request counter reject;", ["pings"]),
        (f"policy drop; {USUAL} udp dport 4789 accept; icmpv6 type echo-request accept;", ["pings"]),
        (f"{USUAL} reject;", ["tunnels", "pings"]),
        (f"policy drop; {USUAL} ip saddr 192.0.2.0/24 accept;", []),
        (f"policy drop; {USUAL} meta l4proto icmp accept; jump opened;", []),
        ("policy drop; ct state vmap { established : accept, new : jump opened };", ["pings"]),
    ],
)
def test_rules_as_nft_lists_them(rules, dropped):
    opened = "chain opened { udp dport { 53, 4000-5000 } accept; }"
    table = f"table inet t {{\n{opened}\nchain in {{ type filter hook input priority 0; {rules} }}\n}}\n"
    command = ["unshare", "-rn", "sh", "-c", "nft -f - && nft --json list ruleset"]
    ruleset = Ruleset(json.loads(subprocess.check_output(command, input=table, text=True))["nftables"])
    packets = {"tunnels": packet("udp", 17, 4789), "pings": packet("icmp", 1)}

    assert [name for name, each in packets.items() if ruleset.dropper("input", each)] == dropped
