"""Sees, from inside a lab machine, which source addresses reach it."""

import json

_TABLE = """
table inet sources {
    set seen4 { type ipv4_addr; flags dynamic; }
    set seen6 { type ipv6_addr; flags dynamic; }
    chain prerouting {
        type filter hook prerouting priority raw;
        iifname "eth0" icmp type { echo-request, echo-reply } add @seen4 { ip saddr }
        iifname "eth0" icmpv6 type { echo-request, echo-reply, nd-router-advert } add @seen6 { ip6 saddr }
        iifname "eth0" udp dport 68 add @seen4 { ip saddr }
    }
}
"""


class Sources:
    """Of pings, their replies, router advertisements and DHCP replies."""

    def __init__(self, site, name):
        self._site, self._name = site, name
        site.run(name, "nft", "--file", "-", input=_TABLE)

    def take(self):
        """Those since the last call."""
        listed = json.loads(self._site.out(self._name, "nft", "--json", "list", "table", "inet", "sources"))
        self._site.run(self._name, "nft", "flush set inet sources seen4; flush set inet sources seen6")
        return {address for each in listed["nftables"] for address in each.get("set", {}).get("elem", ())}


def send_from(site, name, sources, address):
    """One ping from each source, which the machine takes on for that moment."""
    # Without nodad an IPv6 address is tentative for a moment, even on lo, and ping may fail to bind to it.
    take_on = "case $from in *:*) flags=nodad;; *) flags=;; esac; ip address add $from dev lo $flags"
    script = f'for from; do {take_on}; ping -nqc1 -W0.1 -I$from "$0"; ip address del $from dev lo; done'
    site.run(name, "sh", "-c", script, address, *sources, check=False)
