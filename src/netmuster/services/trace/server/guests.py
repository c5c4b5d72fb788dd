"""What a guest does with packets, if it is set up as its subnets say."""

from collections.abc import Sequence

from netmuster.extensions import Attachment, Interface, Port, Subnet, ways_to
from netmuster.extensions.server import Departure, Dropped, Packet, Row, Tracer, is_service_port
from netmuster.services.trace.server.holders import addresses_of, pairs_cover

_ON_LINK = "0.0.0.0"
_MOST_PORTS = 32  # Of one guest.


class GuestTracer(Tracer):
    """It stands behind every port that no other tracer does."""

    def send(self, port: Row, packet: Packet) -> Departure:
        if departure := self._route([port], packet):
            return departure
        ip = next((it for it in port["fixed_ips"] if (":" in it["ip_address"]) == (packet.version == 6)), None)
        by = (
            self.trace.thing("subnet", self.tx.load("subnet", ip["subnet_id"]))
            if ip
            else self.trace.thing("port", port)
        )
        text = f"There is no route to {packet.destination}, as {by} has no gateway."
        raise Dropped("route", text, by, [f"openstack subnet set --gateway ADDRESS {by.id}"] * bool(ip and by.is_yours))

    def receive(self, port: Row, packet: Packet) -> Departure | None:
        if packet.destination in addresses_of(port):
            return None
        it = self.trace.thing("port", port)
        if is_service_port(port):
            raise Dropped("route", f"It is sent through {it}, which forwards nothing.", it)
        siblings = self.tx.table("port").select().filter_by(device_id=port["device_id"], project_id=port["project_id"])
        found = self.tx.rows(siblings.limit(_MOST_PORTS)) if port["device_id"] else []
        others = [each for each in found if each["id"] != port["id"]]
        may_go_on = not pairs_cover(port, packet.destination) or any(self._is_on(each, packet) for each in others)
        if may_go_on and (departure := self._route([each for each in others if each["host_id"]], packet)):
            self.trace.assume(f"This assumes that the guest of {it} forwards between its ports.")
            return departure
        self.trace.assume(f"This assumes that the guest of {it} answers for {packet.destination}.")
        return None

    def _is_on(self, port: Row, packet: Packet) -> bool:
        departure = self._route([port], packet) if port["host_id"] else None
        return departure is not None and departure.next_hop == packet.destination

    def _route(self, ports: Sequence[Row], packet: Packet) -> Departure | None:
        wanted, by_id = self.trace.wanted(ports, (), ()), {port["id"]: port for port in ports}
        attachments = [Attachment.of(each, wanted) for each in wanted.all(Port).values()]
        interfaces = [_interface(each, list(wanted.all(Subnet).values())) for each in attachments]
        for way in ways_to(interfaces, packet.destination):
            next_hop = packet.destination if way.nexthop in (None, _ON_LINK) else str(way.nexthop)
            return Departure(by_id[way.interface.attachment.port.id], packet, next_hop)
        return None


def _interface(attachment: Attachment, subnets: Sequence[Subnet]) -> Interface:
    """Only DHCP for IPv4 gives routes, and with them the network's other subnets as neighbours."""
    served = [each for each in attachment.subnets.values() if each.dhcp and each.version == 4]
    routes = [route for each in served for route in each.routes]
    near = [it.cidr for it in subnets if served and it.network_id == attachment.network.id and it.version == 4]
    return Interface("", attachment, (*routes, *attachment.default_routes()), on_link=tuple(near))
