"""One packet's way through one router, in the order of the hooks that `agent/nat.py` writes rules for."""

from collections.abc import Iterable
from dataclasses import replace

from netmuster.extensions import Interface, Way, ways_to
from netmuster.extensions.server import Departure, Dropped, Packet, Row, Trace, is_in
from netmuster.services.routers.trace.view import View, gateway_to, router_of

_PHYSICAL = "provider:physical_network"

Connections = dict[Packet, Packet]  # By the reply that is awaited, that reply with the translations undone.


class Passage:
    """`inward` is None for a packet of the router's own."""

    def __init__(self, trace: Trace, view: View, connections: Connections, inward: Row | None, packet: Packet) -> None:
        self._trace, self._view, self._plan, self._router = trace, view, view.plan, view.router
        self._connections, self._inward, self._came = connections, inward, packet
        self._inner = view.interface(inward) if inward else None
        self._is_from_outside = inward is not None and self._inner is self._plan.gateway
        self._restored = connections.get(packet)
        # To the kernel a UDP reply that it did not expect begins a connection, and any other is invalid.
        self._is_new = self._restored is None and (not packet.is_reply or packet.protocol == "udp")

    def receive(self) -> Departure | None:
        self._check_enabled()
        packet = self._with_inner_destination()
        if packet.destination in self._own_addresses():
            self._take(packet)
            return None
        return self._route(packet)

    def send(self) -> Departure:
        self._check_enabled()
        return self._route(self._with_inner_destination() if self._restored else self._came)

    def _check_enabled(self) -> None:
        if not self._plan.router.up:
            raise self._drop("router", f"Nothing passes {self._router}, which is disabled.", "set --enable")

    def _with_inner_destination(self) -> Packet:
        packet, plan = self._came, self._plan
        if self._restored:
            return replace(packet, destination=self._restored.destination, port=self._restored.port)
        if not (self._is_new and plan.gateway):
            return packet
        for floating in (each for each in plan.floating_ips if each.address == packet.destination):
            it = self._view.floating(floating.id)
            self._trace.passes("floating IP", f"It is for {it}, which leads to {floating.fixed_address}.", it)
            return replace(packet, destination=floating.fixed_address)
        for forwarded in (each for each in plan.forwarded if each.address == packet.destination):
            it = self._view.floating(forwarded.id)
            for each in forwarded.forwardings:
                if each.protocol == packet.protocol and each.first <= packet.port <= each.last:
                    inner = replace(packet, destination=each.fixed_address, port=each.fixed_port(packet.port))
                    text = f"Port {packet.port} of {it} is forwarded to {inner.destination}, port {inner.port}."
                    self._trace.passes("forwarded port", text, it)
                    return inner
            if not packet.port:
                raise Dropped("forwarded port", f"Only ports are forwarded on {it}, so it answers no ping.", it)
            inside = f"--port PORT --internal-ip-address ADDRESS --internal-protocol-port {packet.port}"
            outside = f"--protocol {packet.protocol} --external-protocol-port {packet.port}"
            command = f"openstack floating ip port forwarding create {outside} {inside} {it.id}"
            text = f"Nothing is forwarded from {packet.protocol} port {packet.port} of {it}."
            raise Dropped("forwarded port", text, it, [command] * it.is_yours)
        return packet

    def _own_addresses(self, interfaces: Iterable[Interface] | None = None) -> set[str]:
        chosen = self._plan.interfaces if interfaces is None else interfaces
        return {ip.ip_address for each in chosen for ip in each.attachment.port.fixed_ips}

    def _take(self, packet: Packet) -> None:
        plan, router = self._plan, self._router
        if packet.is_reply and not self._restored:
            raise self._drop("router", f"The reply is for {router} itself, which never saw the request.")
        if packet.protocol != "icmp" and (self._is_from_outside or not packet.is_reply):
            raise self._drop("router", f"{packet.destination} is an address of {router}, which only answers pings.")
        is_private = self._is_from_outside and plan.router.snat and packet.version == 4
        if is_private and packet.destination not in self._own_addresses(
            filter(None, [plan.gateway, *plan.scopes(4).routed])
        ):
            raise self._drop("SNAT", f"The inner addresses of {router} are private, as it has SNAT.")
        self._connections[packet.reversed()] = self._came.reversed()

    def _route(self, packet: Packet) -> Departure:
        way = self._way(packet)
        outward = self._view.port(way.interface)
        if self._inward:
            self._check_privacy(packet, way.interface)
            self._trace.forward(self._inward, outward, packet, is_tracked=self._restored is not None)
        sent = self._with_outer_source(packet, way.interface)
        is_translated = sent != self._came
        if self._inner and not is_translated:
            self._check_scopes(self._inner, way.interface, packet.version)
        if way.interface is self._plan.gateway and sent == packet:
            self._check_source(packet, way.interface)
        if self._is_new:
            self._connections[sent.reversed()] = self._came.reversed()
        return Departure(outward, sent, way.nexthop or sent.destination)

    def _way(self, packet: Packet) -> Way:
        router, ways = self._router, ways_to(self._plan.interfaces, packet.destination)
        if not ways or (ways[0].interface is self._plan.gateway and ways[0].destination.endswith("/0")):
            self._check_target_is_outside(packet)
        if not ways:
            text = f"There is no route to {packet.destination} on {router}."
            if self._plan.gateway or packet.is_reply:
                raise self._drop("route", text)
            raise self._drop("route", f"{text} It has no gateway.", "set --external-gateway NETWORK")
        way = ways[0]
        if len(ways) > 1:
            self._trace.warn(f"There are {len(ways)} equal routes to {way.destination} on {router}. This is the first.")
        text = f"The route of {router} to {way.destination} leads through {way.nexthop}."
        self._trace.passes("route", text if way.nexthop else f"{way.destination} is connected to {router}.", router)
        return way

    def _check_target_is_outside(self, packet: Packet) -> None:
        """A default route takes anything, so a missing interface would only show as a packet that is lost far away."""
        trace, target, router = self._trace, self._trace.target, self._router
        held = [
            it["subnet_id"] for it in (target["fixed_ips"] if target else ()) if it["ip_address"] == packet.destination
        ]
        if not (target and held) or packet.is_reply or trace.tx.load("network", target["network_id"])[_PHYSICAL]:
            return
        if self._plan.gateway and gateway_to(trace, target, packet.destination):
            return
        subnet = trace.thing("subnet", trace.tx.load("subnet", held[0]))
        text = f"No interface or route of {router} leads to {subnet}, where {packet.destination} is."
        if router_of(trace.tx, held[0]):
            raise self._drop("route", f"{text} That is behind another router, and a floating IP would lead there.")
        command = f"openstack router add subnet {router.id} {subnet.id}"
        raise Dropped("route", text, router, [command] * (router.is_yours and subnet.is_yours))

    def _check_privacy(self, packet: Packet, outer: Interface) -> None:
        plan, router = self._plan, self._router
        if not (plan.gateway and plan.router.snat and packet.version == 4) or self._restored:
            return
        scopes = plan.scopes(4)
        if (self._is_from_outside and is_in(packet.destination, *scopes.routed_cidrs)) or (
            self._inner in scopes.routed and is_in(packet.source, *scopes.routed_cidrs)
        ):
            return
        if not self._is_new and (self._is_from_outside or outer is plan.gateway):
            raise self._drop("SNAT", f"The request did not come through {router}, so it cannot translate the reply.")
        if self._is_from_outside and packet == self._came:
            raise self._drop("SNAT", f"The subnets of {router} are private, as it has SNAT. A floating IP leads in.")

    def _with_outer_source(self, packet: Packet, outer: Interface) -> Packet:
        plan, router = self._plan, self._router
        if self._restored:
            if self._restored != self._came:
                self._trace.passes("NAT", f"It gets back the addresses that its request had at {router}.", router)
            return self._restored
        if not (self._is_new and plan.gateway and packet.version == 4):
            return packet
        scopes, is_leaving = plan.scopes(4), outer is plan.gateway
        is_hairpin = not self._is_from_outside and packet.destination != self._came.destination
        is_crossing = self._inner in scopes.apart and outer in plan.internal and outer not in scopes.apart
        for floating in plan.floating_ips if is_leaving or is_hairpin or is_crossing else ():
            if floating.fixed_address == packet.source:
                it = self._view.floating(floating.id)
                self._trace.passes("floating IP", f"Its source becomes {it}.", it)
                return replace(packet, source=floating.address)
        if is_leaving and self._inner in scopes.routed and is_in(packet.source, *scopes.routed_cidrs):
            return packet
        if plan.public_address not in (None, packet.source) and (is_hairpin or (is_leaving and plan.router.snat)):
            self._trace.passes("SNAT", f"Its source becomes {plan.public_address}, the address of {router}.", router)
            return replace(packet, source=str(plan.public_address))
        return packet

    def _check_scopes(self, inner: Interface, outer: Interface, version: int) -> None:
        if (scopes := self._plan.scopes(version)).of(inner) != scopes.of(outer):
            text = f"The two subnets are in different address scopes, between which {self._router} does not route."
            raise self._drop("address scope", text)

    def _check_source(self, packet: Packet, gateway: Interface) -> None:
        may_show = self._plan.untranslated(packet.version)
        if packet.source not in self._own_addresses([gateway]) and (
            is_in(packet.source, *self._plan.external_cidrs) or not is_in(packet.source, *may_show)
        ):
            raise self._drop("gateway", f"{packet.source} is not an address that {self._router} may show outside.")

    def _drop(self, step: str, text: str, *verbs: str) -> Dropped:
        commands = [f"openstack router {verb} {self._router.id}" for verb in verbs if self._router.is_yours]
        return Dropped(step, text, self._router, commands)
