"""Where packets leave what the caller can see, and where they come back in."""

from collections.abc import Sequence
from dataclasses import replace

from netmuster.extensions.server import Departure, Dropped, Packet, Row, Tracer, Transaction, subnets_of
from netmuster.services.trace.server import holders
from netmuster.services.trace.server.crossings import Crossing, Stop
from netmuster.services.trace.server.diary import Diary
from netmuster.services.trace.server.sight import Sight
from netmuster.services.trace.server.wire import Wire


class Outside:
    def __init__(self, tx: Transaction, sight: Sight, diary: Diary, wire: Wire, tracers: Sequence[Tracer]) -> None:
        self._tx, self._sight, self._diary, self._wire, self._tracers = tx, sight, diary, wire, tracers
        self._exits: dict[Packet, Row] = {}  # By the reply that is awaited, the port that its request left by.

    def entry(self, target: Row, packet: Packet, is_exact: bool) -> Crossing:
        """How a packet from outside gets to a port. Unless it `is_exact`, it may be sent to another address."""
        ways = self._ways_in(target, packet)
        for way in (each for each in ways if each.packet == packet or not is_exact):
            return self._taking(way, target)
        it = self._sight.thing("port", target)
        if ways:
            text = f"{packet.destination} cannot be called from outside. {ways[0].packet.destination} leads to {it}."
            raise Dropped("outside", text, it)
        command = f"openstack floating ip create{it.for_project} --port {it.id} NETWORK"
        text = f"{packet.source} is outside, and nothing leads from there to {it}."
        raise Dropped("outside", text, it, [command] * (packet.version == 4 and it.is_yours))

    def _ways_in(self, target: Row, packet: Packet) -> list[Crossing]:
        network = self._wire.network(target["network_id"])
        if network["provider:physical_network"] or network["router:external"]:
            return [Crossing(None, target, packet, packet.destination)]
        found = (way for each in self._tracers for way in each.ways_in(target, packet))
        return [Crossing(None, port, outer, outer.destination) for port, outer in found]

    def _taking(self, way: Crossing, target: Row) -> Crossing:
        if way.receiver is not target and way.packet.destination in holders.addresses_of(target):
            self._diary.assume(f"This assumes that routers outside have a route to {way.packet.destination}.")
        return way

    def reply_to(self, stop: Stop) -> Crossing:
        reply = stop.packet.reversed()
        if not self._holders(stop.port, reply.destination):
            self._diary.assume(f"This assumes that routers outside have a route back to {reply.destination}.")
        return Crossing(None, stop.port, reply, reply.destination)

    def take(self, departure: Departure, target: Row | None) -> Crossing | Stop:
        """For a next hop that no known port has."""
        port, packet, next_hop = departure.port, departure.packet, departure.next_hop
        row = self._wire.network(port["network_id"])
        network, physical = self._sight.thing("network", row), row["provider:physical_network"]
        self._wire.check_uplink(port)
        if target is None and not self._sight.is_admin and self._may_be_anothers(departure):
            self._diary.passes("outside", f"It goes to {next_hop}, beyond your project.", network)
            self._diary.assume("What happens beyond your project is not known.")
            return Stop(port, packet, is_beyond=True)
        entry = self._way_back(departure, target) if physical and target else None
        if not physical or (target and entry is None):
            if not self._sight.owns_network(row["id"]):  # It must read as it would if another project had the address.
                self._diary.place = replace(self._diary.place, is_foreign=True)
            raise self._no_way_back(packet, target) if physical and target else self._nobody(row, next_hop)
        where = f"the physical network {physical}" if self._sight.is_admin else network
        self._diary.passes("outside", f"It goes out on {where}, to {next_hop}.", network)
        if entry is None:
            self._diary.assume("What happens outside is not known.")
            return Stop(port, packet, is_beyond=True)
        self._diary.assume(f"This assumes that {next_hop} routes it on to {packet.destination}.")
        self._exits[packet.reversed()] = port
        return entry

    def _may_be_anothers(self, departure: Departure) -> bool:
        """A network's own project may list all of its ports."""
        row = self._wire.network(departure.port["network_id"])
        is_closed = self._sight.owns_network(row["id"]) and not row["provider:physical_network"]
        return not is_closed or bool(self._holders(departure.port, departure.next_hop))

    def _holders(self, beside: Row, address: str) -> list[Row]:
        return holders.on_network(self._tx, beside["network_id"], address)

    def _way_back(self, departure: Departure, target: Row) -> Crossing | None:
        """A router outside may join two physical networks, or lead to one of ours that does not translate."""
        packet = departure.packet
        if departure.next_hop == packet.destination:
            return None
        if port := self._exits.get(packet):
            return Crossing(None, port, packet, packet.destination)
        ways = self._ways_in(target, packet) if packet.destination in holders.addresses_of(target) else []
        return next((each for each in ways if each.packet == packet), None)

    def _no_way_back(self, packet: Packet, target: Row) -> Dropped:
        it = self._sight.thing("port", target)
        return Dropped("outside", f"It is sent outside, from where {packet.destination} does not lead to {it}.", it)

    def _nobody(self, row: Row, address: str) -> Dropped:
        network = self._sight.thing("network", row)
        if row["router:external"]:
            text = f"No port has {address}, and {network} is on no physical network, so nothing leads outside."
            return Dropped("network", text, network)
        for each in (it for it in subnets_of(self._tx, row["id"]) if it["gateway_ip"] == address):
            subnet = self._sight.thing("subnet", each)
            command = f"openstack router add subnet ROUTER {subnet.id}"
            return Dropped(
                "route", f"No router has {address}, the gateway of {subnet}.", subnet, [command] * subnet.is_yours
            )
        return Dropped("network", f"No port on {network} has the address {address}.", network)
