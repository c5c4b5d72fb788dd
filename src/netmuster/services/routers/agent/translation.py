"""How a router translates, and so which of the connections that it remembers are out of date. No I/O."""

from collections.abc import Callable
from functools import cache
from ipaddress import ip_network
from socket import IPPROTO_TCP, inet_aton
from typing import Self

from msgspec import Struct

from netmuster.extensions import Flow
from netmuster.services.routers.agent.plan import RouterPlan


class Translation(Struct, frozen=True):
    """All that decides what becomes of a new IPv4 connection."""

    snat: bool
    public_address: str | None
    floating: dict[str, str]  # By floating address, the fixed one.
    own: frozenset[str]
    leads_inside: dict[str, bool]  # By the destination of each route.

    @classmethod
    def of(cls, plan: RouterPlan) -> Self:
        leads_inside = {it.destination: each is not plan.gateway for each in plan.interfaces for it in each.routes}
        leads_inside |= {
            it.cidr: each is not plan.gateway for each in plan.interfaces for it in each.attachment.subnets.values()
        }
        return cls(
            plan.router.snat and plan.gateway is not None,
            plan.public_address,
            {each.address: each.fixed_address for each in plan.floating_ips},
            frozenset(ip.ip_address for each in plan.interfaces for ip in each.attachment.port.fixed_ips),
            {to: is_inside for to, is_inside in leads_inside.items() if ":" not in to},
        )

    def judge_after(self, earlier: "Translation") -> Callable[[Flow], bool]:
        """Tells whether a connection has another translation than it would get now."""
        floating_of = {fixed: floating for floating, fixed in self.floating.items()}
        newly_floating = floating_of.keys() - earlier.floating.values()
        is_inside = cache(self._route_finder())

        def is_stale(flow: Flow) -> bool:
            if ":" in flow.source or flow.source in self.own:
                return False
            target = self.floating.get(flow.destination, flow.destination)
            if flow.new_destination != target:
                return True
            if target in self.own or not is_inside(flow.source):
                is_barred = self.snat and target == flow.destination and target not in self.own
                return is_barred or flow.new_source != flow.source
            is_hairpin = target != flow.destination
            if is_inside(target) and not is_hairpin:
                return flow.new_source != flow.source
            shared = self.public_address if self.snat or is_hairpin else None
            if flow.new_source == shared:
                # It still works, and TCP would not survive a change to the guest's new floating IP.
                return flow.source in newly_floating and flow.protocol != IPPROTO_TCP
            return flow.new_source != (floating_of.get(flow.source) or shared or flow.source)

        return is_stale

    def _route_finder(self) -> Callable[[str], bool]:
        by_length: dict[int, dict[int, bool]] = {}
        for to in sorted(map(ip_network, self.leads_inside), key=lambda to: -to.prefixlen):
            by_length.setdefault(int(to.netmask), {})[int(to.network_address)] = self.leads_inside[str(to)]

        def is_inside(address: str) -> bool:
            number = int.from_bytes(inet_aton(address))
            return next((routes[number & mask] for mask, routes in by_length.items() if number & mask in routes), False)

        return is_inside
