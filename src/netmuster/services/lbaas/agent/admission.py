"""The nftables rules for who may reach a VIP: its listeners' `allowed_cidrs`, and its port's security groups. No I/O.

Nothing is tracked. A listener's port tells clients' packets from the rest, so the rules hold through a move, and to
narrow them cuts the connections that are open.
"""

from collections.abc import Iterable, Iterator
from ipaddress import collapse_addresses, ip_address, ip_network
from socket import IPPROTO_ICMP, IPPROTO_ICMPV6, IPPROTO_TCP
from typing import Any

from netmuster.extensions import NftChain, NftSet, NftTable, drop_counter
from netmuster.services.lbaas.agent.plan import Balancer, Groups
from netmuster.services.security_groups.model import DROP_CAUSE, Direction, Rule

_IP = {4: "ip", 6: "ip6"}
_PING = {4: ("icmp", IPPROTO_ICMP, 8), 6: ("icmpv6", IPPROTO_ICMPV6, 128)}  # Its protocol's name and number, and type.
_DIRECTIONS: tuple[Direction, ...] = ("ingress", "egress")
_OPENING = "tcp flags & (syn | ack) == syn"


def admission(balancer: Balancer) -> NftTable | None:
    sets, arriving, leaving = dict[str, NftSet](), list[str](), list[str]()
    vips = [(ip_address(address).version, address) for address in balancer.addresses]
    for frontend in (each for each in balancer.frontends if each.allowed_cidrs):
        for version, address in vips:
            sets[name := f"allowed-{frontend.port}-{version}"] = _set(frontend.allowed_cidrs, version)
            ip = _IP[version]
            arriving.append(f"{ip} daddr {address} tcp dport {frontend.port} {ip} saddr != @{name} drop")
    chains, counters = dict[str, NftChain](), dict[str, str]()
    if groups := balancer.groups:
        for rule in (each for each in groups.rules if each.remote_id):
            sets[_remote(rule)] = _set(groups.remotes.get(str(rule.remote_id), ()), rule.version)
        counters = {way: drop_counter(DROP_CAUSE, way, groups.port_id) for way in _DIRECTIONS}
        chains = {way: NftChain([*_allowed(groups, way), f"counter name {counters[way]} drop"]) for way in _DIRECTIONS}
        ports = "{ " + ", ".join(map(str, balancer.ports)) + " }"
        for version, address in vips:
            # A stateless group is asked about replies too.
            asked = [f"tcp dport {ports}"] * bool(balancer.ports) + [_OPENING]
            asked = asked if groups.is_stateful else ["meta l4proto tcp"]
            asked.append(f"{_PING[version][0]} type echo-request")
            arriving += (f"{_IP[version]} daddr {address} {each} goto ingress" for each in asked)
            if groups.is_stateful and balancer.ports:
                leaving.append(f"{_IP[version]} saddr {address} tcp sport {ports} accept")
            elif not groups.is_stateful:
                leaving.append(f"{_IP[version]} saddr {address} meta l4proto tcp goto egress")
        leaving.append(f'oifname "{groups.device}" meta l4proto tcp goto egress')
    for hook, rules in ("input", arriving), ("output", leaving):
        chains |= {hook: NftChain(rules, f"type filter hook {hook} priority 0")} if rules else {}
    return NftTable(sets, chains=chains, counters=counters.values()) if chains else None


def _allowed(groups: Groups, direction: Direction) -> Iterator[str]:
    """Only TCP and pings have an answer here."""
    far_end = "saddr" if direction == "ingress" else "daddr"
    for rule in (each for each in groups.rules if each.direction == direction):
        place = f"@{_remote(rule)}" if rule.remote_id else rule.prefix
        where = f"{_IP[rule.version]} {far_end} {place}" if place else f"meta nfproto ipv{rule.version}"
        _, icmp, echo = _PING[rule.version]
        if rule.protocol is None:
            yield f"{where} accept"
        elif rule.protocol == IPPROTO_TCP:
            first, last = rule.ports or (0, 65535)
            yield f"{where} tcp dport {first if first == last else f'{first}-{last}'} accept"
        elif rule.protocol == icmp and rule.icmp_type in (None, echo) and not rule.icmp_code:
            yield f"{where} meta l4proto {icmp} accept"


def _remote(rule: Rule) -> str:
    return f"remote-{rule.remote_id}-{rule.version}"


def _set(cidrs: Iterable[str], version: int) -> NftSet:
    """The kernel refuses ranges that overlap."""
    networks: list[Any] = [it for cidr in cidrs if (it := ip_network(cidr, strict=False)).version == version]
    return NftSet(f"type ipv{version}_addr; flags interval", [str(it) for it in collapse_addresses(networks)])
