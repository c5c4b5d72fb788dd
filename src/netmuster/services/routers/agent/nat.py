"""A router's nftables rules. No I/O."""

from collections.abc import Iterable, Iterator
from ipaddress import ip_address

from netmuster.extensions import Interface, NftChain, NftMap, NftSet, NftTable, rules_by_source
from netmuster.services.routers.agent.advertisements import DNS_PORT, advertised
from netmuster.services.routers.agent.plan import RouterPlan, anycast_gateways

_NEVER_FORWARDED = ("fe80::/10", "::")  # From these, a packet is the router's own.
_ADDRESS_MAP = "type ipv4_addr : ipv4_addr"
# With `meta l4proto` in a key of ranges, nft 1.0.6 writes a rule that newer kernels refuse.
_PORT_KEY, _PORT_TYPE = "ip daddr . ip protocol . th dport", "ipv4_addr . inet_proto . inet_service"
_HOOKS = {
    "prerouting": "type nat hook prerouting priority dstnat",
    "input": "type filter hook input priority filter",
    "forward": "type filter hook forward priority filter",
    "postrouting": "type nat hook postrouting priority srcnat",
    "leaving": "type filter hook postrouting priority srcnat + 10",  # It sees each packet translated already.
    "scopes": "type filter hook postrouting priority srcnat + 5",  # Likewise.
}
_DISABLED = {
    f"no_{hook}": NftChain(["drop"], f"type filter hook {hook} priority filter") for hook in ("prerouting", "output")
}


def rules(plan: RouterPlan) -> NftTable | None:
    """None where there is nothing to translate or to drop, which spares a process for each such router."""
    if not plan.router.up:  # Its ports stay plugged and ACTIVE, as clients expect, but nothing passes.
        return NftTable(chains=_DISABLED)
    # A link that is down is not enough: packets would wait for it in the neighbour queue, and pass once it is up.
    shut = [f'oifname "{each.name}" drop' for each in plan.interfaces if each.attachment.hold]
    # Any ct rule turns tracking on. A firewall that comes later must know which side began each connection.
    tracking = ["ct state new"] if len(plan.internal) > 1 else []
    by_chain = {"input": list(_input(plan)), "forward": [*tracking, *shut], "scopes": _between_scopes(plan)}
    sets, maps = {}, {}
    if plan.gateway:
        outside = f'"{plan.gateway.name}"'
        maps = {
            "fixed": NftMap(_ADDRESS_MAP, {each.address: each.fixed_address for each in plan.floating_ips}),
            "floating": NftMap(_ADDRESS_MAP, {each.fixed_address: each.address for each in plan.floating_ips}),
        }
        if plan.forwarded:
            sets["forwarded"] = NftSet("type ipv4_addr", [each.address for each in plan.forwarded])
            maps |= _port_maps(plan)
        if routed := plan.scopes(4).routed_cidrs:
            sets["routed"] = NftSet("type ipv4_addr; flags interval", routed)
        by_chain |= {
            "prerouting": list(_to_guests(plan)),
            "postrouting": list(_to_public(plan, outside)),
            "forward": [*shut, *_forward(plan, outside)],
            "leaving": list(_leaving(plan, plan.gateway)),
        }
    chains = {name: NftChain(lines, _HOOKS[name]) for name, lines in by_chain.items() if lines}
    return NftTable(sets, maps, chains) if chains else None


def _port_maps(plan: RouterPlan) -> dict[str, NftMap]:
    ports, ranges = {}, {}
    for address, each in ((floating.address, it) for floating in plan.forwarded for it in floating.forwardings):
        key = f"{address} . {each.protocol}"
        if each.is_plain_range:
            ranges[f"{key} . {each.first}-{each.last}"] = each.fixed_address
        else:
            for port in range(each.first, each.last + 1):
                ports[f"{key} . {port}"] = f"{each.fixed_address} . {each.fixed_port(port)}"
    return {
        "ports": NftMap(f"type {_PORT_TYPE} : ipv4_addr . inet_service", ports),
        "port_ranges": NftMap(f"type {_PORT_TYPE} : ipv4_addr; flags interval", ranges),
    }


def _to_guests(plan: RouterPlan) -> Iterator[str]:
    yield "dnat ip to ip daddr map @fixed"
    for name in ("ports", "port_ranges") if plan.forwarded else ():
        yield f"meta l4proto {{ tcp, udp, sctp }} dnat ip to {_PORT_KEY} map @{name}"


def _input(plan: RouterPlan) -> Iterator[str]:
    if any(subnet.version == 6 for each in plan.internal for subnet in each.attachment.subnets.values()):
        yield "udp dport 547 drop"  # dnsmasq is here to advertise. DHCPv6 is the DHCP agent's to answer.
    for each in plan.interfaces:
        for target in (int(ip_address(it)) for it in anycast_gateways(each)):
            yield f'iifname "{each.name}" icmpv6 type nd-neighbor-solicit @th,64,128 {target:#x} drop'
    if advertised(plan):
        yield f'iifname != "lo" meta l4proto {{ tcp, udp }} th dport {DNS_PORT} drop'
    if plan.gateway and plan.forwarded:
        yield "ip daddr @forwarded drop"  # The router has these addresses only to answer ARP for them.
    if plan.gateway:
        # After a move there is no record of a guest's connections, and a reset from us would end them for good.
        yield f'iifname "{plan.gateway.name}" meta l4proto tcp drop'
    if plan.gateway and plan.router.snat:  # The router's inner addresses are as private as their subnets.
        public = (ip for each in (plan.gateway, *plan.scopes(4).routed) for ip in each.attachment.port.fixed_ips)
        own = ", ".join(ip.ip_address for ip in public if ":" not in ip.ip_address)
        yield f'iifname "{plan.gateway.name}" {f"ip daddr != {{ {own} }}" if own else "meta nfproto ipv4"} drop'


def _to_public(plan: RouterPlan, outside: str) -> Iterator[str]:
    # A guest that calls a floating IP from inside is translated too, or the reply would bypass the router.
    leaving, hairpin = f"oifname {outside}", f"iifname != {outside} ct status dnat"
    yield from (f"{case} snat ip to ip saddr map @floating" for case in (leaving, hairpin))
    scopes = plan.scopes(4)
    if scopes.apart and (beside_gateway := [each for each in plan.internal if each not in scopes.apart]):
        # A floating IP is in the gateway's scope, and takes its guest to the router's other subnets there.
        crossing = f"iifname {_names(scopes.apart)} oifname {_names(beside_gateway)}"
        yield f"{crossing} snat ip to ip saddr map @floating"
    if scopes.routed:
        yield f"iifname {_names(scopes.routed)} {leaving} ip saddr @routed accept"
    if plan.public_address:
        for case in (leaving, hairpin) if plan.router.snat else (hairpin,):
            yield f"{case} meta nfproto ipv4 snat ip to {plan.public_address}"


def _forward(plan: RouterPlan, outside: str) -> Iterator[str]:
    if routed := plan.scopes(4).routed:
        yield f"iifname {outside} ip daddr @routed accept"
        yield f"iifname {_names(routed)} ip saddr @routed accept"
    if plan.router.snat:
        # Behind SNAT the subnets are private: a neighbour cannot route into them, and they never show outside.
        yield f"iifname {outside} meta nfproto ipv4 ct state new ct status ! dnat drop"
        yield f"meta nfproto ipv4 ct state invalid iifname {outside} drop"
        yield f"meta nfproto ipv4 ct state invalid oifname {outside} drop"


def _between_scopes(plan: RouterPlan) -> list[str]:
    """Only what is translated crosses from one to another. Each packet is judged, so a change cuts what is open."""
    drops = [
        f"meta nfproto ipv{version} iifname {_names(group)} oifname != {_names(group)} drop"
        for version in (4, 6)
        if len(groups := plan.scopes(version).groups) > 1
        for group in groups
    ]
    return ["ct status snat,dnat accept", *drops] if drops else []


def _leaving(plan: RouterPlan, gateway: Interface) -> Iterator[str]:
    """Whatever a guest sends, and whatever a connection was begun as, only the router's own sources get outside."""
    yield f'oifname != "{gateway.name}" accept'
    yield "ct direction original ct status snat accept"
    yield "ct direction reply ct status dnat accept"
    own = [ip.ip_address for ip in gateway.attachment.port.fixed_ips]
    yield from rules_by_source([*own, *_NEVER_FORWARDED], "accept")
    # A project may give a subnet or a route any range, but not speak for its neighbours on the external network.
    yield from rules_by_source(plan.external_cidrs, "drop")
    for version in (4, 6):
        yield from rules_by_source(plan.untranslated(version), "accept")
    yield "drop"


def _names(interfaces: Iterable[Interface]) -> str:
    return "{ " + ", ".join(f'"{each.name}"' for each in interfaces) + " }"
