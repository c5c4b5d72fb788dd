"""Tells a trace which forwarded port leads to a guest. The routers' step follows it from there."""

from collections.abc import Iterator
from dataclasses import replace

from netmuster.extensions.server import Packet, Row, Tracer
from netmuster.services.port_forwarding.server.tables import as_forwarding, forwardings


class ForwardingTracer(Tracer):
    def ways_in(self, port: Row, packet: Packet) -> Iterator[tuple[Row, Packet]]:
        inside = {"internal_port_id": port["id"], "internal_ip_address": packet.destination}
        for row in self.tx.find(forwardings, protocol=packet.protocol, **inside):
            if (it := as_forwarding(row)).fixed_first <= packet.port <= it.fixed_last:
                floating, outer = (
                    self.tx.load("floatingip", row["floatingip_id"]),
                    it.first + packet.port - it.fixed_first,
                )
                holder = self.tx.load("port", floating["floating_port_id"])
                yield holder, replace(packet, destination=floating["floating_ip_address"], port=outer)
