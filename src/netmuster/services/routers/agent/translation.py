"""How a router translates, and so which of the connections that it remembers are out of date. No I/O."""

from bisect import bisect_right
from collections.abc import Callable, Mapping
from functools import cache
from ipaddress import ip_network
from socket import IPPROTO_SCTP, IPPROTO_TCP, IPPROTO_UDP, inet_aton
from typing import Self

from msgspec import Struct, field

from netmuster.extensions import Flow
from netmuster.services.port_forwarding.model import Forwarding
from netmuster.services.routers.agent.plan import RouterPlan

_PROTOCOLS = {"tcp": IPPROTO_TCP, "udp": IPPROTO_UDP, "sctp": IPPROTO_SCTP}


class Translation(Struct, frozen=True):
    """All that decides what becomes of a new IPv4 connection."""

    snat: bool
    public_address: str | None
    floating: dict[str, str]  # By floating address, the fixed one.
    own: frozenset[str]
    leads_inside: dict[str, bool]  # By the destination of each route.
    forwarded: dict[str, list[Forwarding]] = field(default_factory=dict)  # By floating address, in `_order`.
    routed: frozenset[str] = frozenset()  # The subnets that need no SNAT, as they are in the gateway's scope.
    apart: frozenset[str] = frozenset()  # The destinations in `leads_inside` that are in another scope than that.

    @classmethod
    def of(cls, plan: RouterPlan) -> Self:
        ways = {it.destination: each for each in plan.interfaces for it in each.routes}
        ways |= {it.cidr: each for each in plan.interfaces for it in each.attachment.subnets.values()}
        ways, scopes = {to: each for to, each in ways.items() if ":" not in to}, plan.scopes(4)
        return cls(
            plan.router.snat and plan.gateway is not None,
            plan.public_address,
            {each.address: each.fixed_address for each in plan.floating_ips},
            frozenset(ip.ip_address for each in plan.interfaces for ip in each.attachment.port.fixed_ips),
            {to: each is not plan.gateway for to, each in ways.items()},
            {each.address: sorted(each.forwardings, key=_order) for each in plan.forwarded},
            frozenset(scopes.routed_cidrs),
            frozenset(to for to, each in ways.items() if plan.gateway and scopes.of(each) != scopes.external),
        )

    def judge_after(self, earlier: "Translation") -> Callable[[Flow], bool]:
        """Tells whether a connection has another translation than it would get now."""
        floating_of = {fixed: floating for floating, fixed in self.floating.items()}
        newly_floating = floating_of.keys() - earlier.floating.values()
        is_inside = _finder(self.leads_inside)
        is_apart = _finder({to: to in self.apart for to in self.leads_inside})
        is_routed = _finder(dict.fromkeys(self.routed, True))

        def is_stale(flow: Flow) -> bool:
            if ":" in flow.source or flow.source in self.own:
                return False
            target = self.floating.get(flow.destination, flow.destination)
            if self._is_forwarded(flow):
                target = flow.new_destination
            if flow.new_destination != target:
                return True
            if target in self.own or not is_inside(flow.source):
                is_barred = self.snat and target == flow.destination and not (target in self.own or is_routed(target))
                return is_barred or flow.new_source != flow.source
            is_hairpin = target != flow.destination
            if is_inside(target) and not is_hairpin:
                crosses = is_apart(flow.source) and not is_apart(target)
                return flow.new_source != (floating_of.get(flow.source, flow.source) if crosses else flow.source)
            shared = self.public_address if is_hairpin or (self.snat and not is_routed(flow.source)) else None
            if flow.new_source == shared:
                # It still works, and TCP would not survive a change to the guest's new floating IP.
                return flow.source in newly_floating and flow.protocol != IPPROTO_TCP
            return flow.new_source != (floating_of.get(flow.source) or shared or flow.source)

        return is_stale

    def _is_forwarded(self, flow: Flow) -> bool:
        """Whether a port forwarding leads to where it goes."""
        own = self.forwarded.get(flow.destination, [])
        n = bisect_right(own, (flow.protocol, flow.port), key=_order)
        if n and _PROTOCOLS[(it := own[n - 1]).protocol] == flow.protocol and flow.port <= it.last:
            return (it.fixed_address, it.fixed_port(flow.port)) == (flow.new_destination, flow.new_port)
        return False


def _order(forwarding: Forwarding) -> tuple[int, int]:
    return _PROTOCOLS[forwarding.protocol], forwarding.first


def _finder(by_prefix: Mapping[str, bool]) -> Callable[[str], bool]:
    """For an address, what the longest prefix that holds it says, or else False."""
    by_length: dict[int, dict[int, bool]] = {}
    for to in sorted(map(ip_network, by_prefix), key=lambda to: -to.prefixlen):
        by_length.setdefault(int(to.netmask), {})[int(to.network_address)] = by_prefix[str(to)]

    @cache
    def find(address: str) -> bool:
        number = int.from_bytes(inet_aton(address))
        return next((routes[number & mask] for mask, routes in by_length.items() if number & mask in routes), False)

    return find
