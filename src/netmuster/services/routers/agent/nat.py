"""A router's nftables rules. No I/O."""

from collections.abc import Iterator, Mapping

from netmuster.agent.ports.port_security import NEVER_FORWARDED, from_any_of, last_chain
from netmuster.extensions.agent.machine import Interface
from netmuster.services.routers.agent.advertisements import DNS_PORT, advertised
from netmuster.services.routers.agent.plan import RouterPlan

_MOST_RULES = 50


def rules(plan: RouterPlan) -> str | None:
    """None where there is nothing to translate or to drop, which spares a process for each such router."""
    if not plan.router.up:  # Its ports stay plugged and ACTIVE, as clients expect, but nothing passes.
        return "".join(_chain(hook, "filter", ["drop"]) for hook in ("prerouting", "output"))
    # A link that is down is not enough: packets would wait for it in the neighbour queue, and pass once it is up.
    shut = [f'oifname "{each.name}" drop' for each in plan.interfaces if each.attachment.hold]
    # Any ct rule turns tracking on. A firewall that comes later must know which side began each connection.
    tracking = ["ct state new"] if len(plan.internal) > 1 else []
    chains = {("input", "filter"): list(_input(plan)), ("forward", "filter"): [*tracking, *shut]}
    if plan.gateway:
        outside = f'"{plan.gateway.name}"'
        chains |= {
            ("prerouting", "dstnat"): list(_to_fixed(plan)),
            ("postrouting", "srcnat"): list(_to_public(plan, outside)),
            ("forward", "filter"): [*shut, *_forward(plan, outside)],
        }
    leaving = last_chain("leaving", list(_leaving(plan, plan.gateway))) if plan.gateway else ""
    return "".join(_chain(*place, lines) for place, lines in chains.items() if lines) + leaving or None


def _chain(hook: str, priority: str, lines: list[str]) -> str:
    type = "filter" if priority == "filter" else "nat"
    return f"chain {hook} {{\ntype {type} hook {hook} priority {priority};\n" + "\n".join(lines) + "\n}\n"


def _input(plan: RouterPlan) -> Iterator[str]:
    if any(subnet.version == 6 for each in plan.internal for subnet in each.attachment.subnets.values()):
        yield "udp dport 547 drop"  # dnsmasq is here to advertise. DHCPv6 is the DHCP agent's to answer.
    if advertised(plan):
        yield f'iifname != "lo" meta l4proto {{ tcp, udp }} th dport {DNS_PORT} drop'
    if plan.gateway:
        # After a move there is no record of a guest's connections, and a reset from us would end them for good.
        yield f'iifname "{plan.gateway.name}" meta l4proto tcp drop'
    if plan.gateway and plan.router.snat:  # The router's inner addresses are as private as their subnets.
        own = ", ".join(ip.ip_address for ip in plan.gateway.attachment.port.fixed_ips if ":" not in ip.ip_address)
        yield f'iifname "{plan.gateway.name}" {f"ip daddr != {{ {own} }}" if own else "meta nfproto ipv4"} drop'


def _to_fixed(plan: RouterPlan) -> Iterator[str]:
    return _translating("dnat", "daddr", {each.address: each.fixed_address for each in plan.floating_ips})


def _to_public(plan: RouterPlan, outside: str) -> Iterator[str]:
    # A guest that calls a floating IP from inside is translated too, or the reply would bypass the router.
    leaving, hairpin = f"oifname {outside}", f"iifname != {outside} ct status dnat"
    own_addresses = {each.fixed_address: each.address for each in plan.floating_ips}
    for case in (leaving, hairpin):
        yield from (f"{case} {rule}" for rule in _translating("snat", "saddr", own_addresses))
    if plan.public_address:
        for case in (leaving, hairpin) if plan.router.snat else (hairpin,):
            yield f"{case} meta nfproto ipv4 snat ip to {plan.public_address}"


def _translating(verb: str, field: str, addresses: Mapping[str, str]) -> Iterator[str]:
    """A rule each, because a map is empty for an instant while its table is replaced, and a new connection misses it.

    But rules are tried one by one, and without root the kernel takes only some hundreds at once. So a map has the rest.
    """
    pairs = list(addresses.items())
    yield from (f"ip {field} {old} {verb} ip to {new}" for old, new in pairs[:_MOST_RULES])
    if rest := ", ".join(f"{old} : {new}" for old, new in pairs[_MOST_RULES:]):
        yield f"{verb} ip to ip {field} map {{ {rest} }}"


def _forward(plan: RouterPlan, outside: str) -> Iterator[str]:
    if plan.router.snat:
        # Behind SNAT the subnets are private: a neighbour cannot route into them, and they never show outside.
        yield f"iifname {outside} meta nfproto ipv4 ct state new ct status ! dnat drop"
        yield f"meta nfproto ipv4 ct state invalid iifname {outside} drop"
        yield f"meta nfproto ipv4 ct state invalid oifname {outside} drop"


def _leaving(plan: RouterPlan, gateway: Interface) -> Iterator[str]:
    """Whatever a guest sends, and whatever a connection was begun as, only the router's own sources get outside."""
    yield f'oifname != "{gateway.name}" accept'
    yield "ct direction original ct status snat accept"
    yield "ct direction reply ct status dnat accept"
    own = [ip.ip_address for ip in gateway.attachment.port.fixed_ips]
    yield from from_any_of([*own, *NEVER_FORWARDED], "accept")
    # A project may give a subnet or a route any range, but not speak for its neighbours on the external network.
    yield from from_any_of(plan.external_cidrs, "drop")
    behind = [
        *(subnet.cidr for each in plan.internal for subnet in each.attachment.subnets.values()),
        *(route.destination for each in plan.internal for route in each.routes),
    ]
    yield from from_any_of((cidr for cidr in behind if ":" in cidr or not plan.router.snat), "accept")
    yield "drop"
