"""A router's nftables rules. No I/O."""

from collections.abc import Iterator, Mapping

from netmuster.agent.l3.plan import RouterPlan

_MOST_RULES = 50


def translations(plan: RouterPlan) -> dict[str, str]:
    """What each public address stands for. When that changes, the connections that used it are stale."""
    shared = {plan.public_address: "everyone"} if plan.public_address and plan.router.snat else {}
    return shared | {each.address: each.fixed_address for each in plan.floating_ips}


def rules(plan: RouterPlan) -> str | None:
    """None where there is nothing to translate or to drop, which spares a process for each such router."""
    if not plan.router.up:  # Its ports stay plugged and ACTIVE, as clients expect, but nothing passes.
        return "".join(_chain(hook, "filter", ["drop"]) for hook in ("prerouting", "output"))
    # A link that is down is not enough: packets would wait for it in the neighbour queue, and pass once it is up.
    shut = [f'oifname "{each.name}" drop' for each in plan.interfaces if each.attachment.hold]
    chains = {("input", "filter"): list(_input(plan)), ("forward", "filter"): shut}
    if plan.gateway:
        outside = f'"{plan.gateway.name}"'
        chains |= {
            ("prerouting", "dstnat"): list(_to_fixed(plan)),
            ("postrouting", "srcnat"): list(_to_public(plan, outside)),
            ("forward", "filter"): [*shut, *_forward(plan, outside)],
        }
    return "".join(_chain(*place, lines) for place, lines in chains.items() if lines) or None


def _chain(hook: str, priority: str, lines: list[str]) -> str:
    type = "filter" if priority == "filter" else "nat"
    return f"chain {hook} {{\ntype {type} hook {hook} priority {priority};\n" + "\n".join(lines) + "\n}\n"


def _input(plan: RouterPlan) -> Iterator[str]:
    if any(subnet.version == 6 for each in plan.internal for subnet in each.attachment.subnets.values()):
        yield "udp dport 547 drop"  # dnsmasq is here to advertise. DHCPv6 is the DHCP agent's to answer.
    if plan.gateway:
        # After a move there is no record of a guest's connections, and a reset from us would end them for good.
        yield f'iifname "{plan.gateway.name}" meta l4proto tcp drop'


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
