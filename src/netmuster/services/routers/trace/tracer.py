"""Leads a trace to the router that a port belongs to, and to the one that answers for a floating IP."""

from collections.abc import Iterator
from dataclasses import replace

from netmuster.extensions.server import BadRequest, Departure, Dropped, Packet, Row, Trace, Tracer
from netmuster.services.routers.model import ADDRESS_SCOPES, FLOATING_IP_OWNER, GATEWAY_OWNER, INTERFACE_OWNER
from netmuster.services.routers.server.tables import floating_ips
from netmuster.services.routers.server.wiring import gateway_of
from netmuster.services.routers.trace.passage import Connections, Passage
from netmuster.services.routers.trace.view import View, floating_thing, gateway_to


class RouterTracer(Tracer):
    device_owners = (INTERFACE_OWNER, GATEWAY_OWNER, FLOATING_IP_OWNER)
    requirements = (ADDRESS_SCOPES,)

    def __init__(self, trace: Trace) -> None:
        super().__init__(trace)
        self._connections: dict[str, Connections] = {}  # By router.

    def send(self, port: Row, packet: Packet) -> Departure:
        return self._passage(port, packet, None).send()

    def receive(self, port: Row, packet: Packet) -> Departure | None:
        return self._passage(port, packet, port).receive()

    def _passage(self, port: Row, packet: Packet, inward: Row | None) -> Passage:
        view = View(self.trace, port["work_id"], packet)
        return Passage(self.trace, view, self._connections.setdefault(port["work_id"], {}), inward, packet)

    def answerer(self, port: Row) -> Row:
        if port["device_owner"] != FLOATING_IP_OWNER:
            return port
        floating = self.tx.get(floating_ips, port["work_id"])
        it = floating_thing(self.trace, floating)
        if floating["is_waiting"]:
            raise Dropped("floating IP", f"The last host of {it} has yet to let go of it.", it)
        if not (gateway := floating["router_id"] and gateway_of(self.tx, floating["router_id"])):
            command = f"openstack floating ip set --port PORT {it.id}"
            raise Dropped("floating IP", f"No port is associated with {it}.", it, [command] * it.is_yours)
        return dict(gateway)

    def behind(self, port: Row, address: str) -> tuple[Row, str]:
        if port["device_owner"] != FLOATING_IP_OWNER:
            return port, address
        if not (floating := self.tx.get(floating_ips, port["work_id"]))["port_id"]:
            raise BadRequest(f"The floating IP {address} is associated with no port, so no packet comes from it.")
        return self.tx.get(self.tx.table("port"), floating["port_id"]), floating["fixed_ip_address"]

    def ways_in(self, port: Row, packet: Packet) -> Iterator[tuple[Row, Packet]]:
        for floating in self.tx.find(floating_ips, port_id=port["id"], fixed_ip_address=packet.destination):
            holder = self.tx.get(self.tx.table("port"), floating["floating_port_id"])
            yield holder, replace(packet, destination=floating["floating_ip_address"])
        if gateway := gateway_to(self.trace, port, packet.destination):
            yield gateway, packet
