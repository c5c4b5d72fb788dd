"""Follows a request from port to port, and then its reply. The features' tracers decide at each one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from sqlalchemy import CompoundSelect

from netmuster.extensions.server import Departure, Dropped, Packet, Row, Transaction, is_service_port
from netmuster.services.trace.server import holders
from netmuster.services.trace.server.crossings import Crossing, Stop
from netmuster.services.trace.server.diary import Diary, Place
from netmuster.services.trace.server.ends import End, Ends
from netmuster.services.trace.server.outside import Outside
from netmuster.services.trace.server.sight import FOREIGN, Sight
from netmuster.services.trace.server.told import Told
from netmuster.services.trace.server.tracers import Tracers
from netmuster.services.trace.server.wire import Wire

_MOST_ROUTERS = 30  # For one packet.
_MOST_CROSSINGS = 300  # In all, with the connections of load balancers that call each other.
_MOST_PROXIES = 4  # One behind the other.


class Walk:
    """It is the contract's `Trace`."""

    def __init__(self, tx: Transaction, sight: Sight, ends: Ends, packet: Packet) -> None:
        self.tx, self._sight, self._ends, told = tx, sight, ends, Told(tx)
        self.diary = Diary(sight.is_admin, Place(packet))
        self.wire = Wire(tx, sight, told, self.diary)
        self.values, self.wanted, self.thing = told.values, told.wanted, sight.thing
        self.passes, self.warn, self.assume = self.diary.passes, self.diary.warn, self.diary.assume
        self.relies_on = self.diary.relies_on
        self.target: Row | None = None
        self.crossings: list[Crossing] = []  # Without those of further connections.
        self.has_crossed = False  # The packet has got to the end of the last of them.
        self._depth = self._count = 0
        self._tracers = Tracers(self)
        self._outside = Outside(tx, sight, self.diary, self.wire, self._tracers.all)

    def follow(self, source: End, destination: End, packet: Packet) -> Stop:
        """Returns where the request ended."""
        self.target = destination.port
        if source.port is None:
            assert destination.port
            return self._from_outside(self._outside.entry(destination.port, packet, destination.is_address))
        port, address = self._tracers.of(source.port).behind(source.port, packet.source)
        self.wire.go_to(port, packet := replace(packet, source=address))
        self.wire.check_port(port)
        return self._connect(self._tracers.of(port).send(port, packet))

    def users_of(self, address: str) -> CompoundSelect[str]:
        return holders.users_of(self.tx, address)

    def forward(self, inward: Row, outward: Row, packet: Packet, is_tracked: bool) -> None:
        self.diary.place = replace(self.diary.place, packet=packet)
        self._tracers.ask_all(lambda it: it.forwarding(inward, outward, packet, is_tracked))

    def call(self, departure: Departure) -> None:
        if self._depth >= _MOST_PROXIES or self._count > _MOST_CROSSINGS:
            raise self._loop(departure.port)
        place, self._depth = self.diary.place, self._depth + 1
        try:
            with self._aiming_at(self._ends.holder(departure.packet.destination, departure.port)):
                self._connect(departure)
        finally:
            self._depth -= 1
        self.diary.place = place

    def try_call(self, departure: Departure) -> Dropped | None:
        with self.diary.forgetting():
            try:
                self.call(departure)
            except Dropped as dropped:
                return self.diary.masked(dropped)
        return None

    @contextmanager
    def _aiming_at(self, port: Row | None) -> Iterator[None]:
        outer, self.target = self.target, port
        try:
            yield
        finally:
            self.target = outer

    def _connect(self, departure: Departure) -> Stop:
        end, origin = self._request(departure), departure.port
        back = self._reply(end, origin)
        if not _are_one(back.port, origin):
            it = self.thing("port", back.port)
            raise Dropped("route", f"The reply goes to {it}, and not to {self.thing('port', origin)}.", it)
        self._check_translation(back, departure.packet)
        return end

    def _from_outside(self, entry: Crossing) -> Stop:
        end = self._request(entry)
        if not (back := self._reply(end, None)).is_beyond:
            it = self.thing("port", back.port)
            raise Dropped("route", f"The reply goes to {it}, and not outside.", it)
        self._check_translation(back, entry.packet)
        return end

    def _request(self, step: Departure | Crossing) -> Stop:
        end, target = self._carry(step), self.target
        if self.diary.place.is_foreign:
            raise Dropped("port", "", FOREIGN)
        # Where networks overlap, the right address may lead to the wrong port.
        if target and end.packet.destination in holders.addresses_of(target) and not _are_one(end.port, target):
            it = self.thing("port", end.port)
            raise Dropped(
                "route", f"{end.packet.destination} leads to {it}, and not to {self.thing('port', target)}.", it
            )
        return end

    def _reply(self, end: Stop, origin: Row | None) -> Stop:
        with self._aiming_at(origin):
            if end.is_beyond:
                return self._carry(self._outside.reply_to(end))
            self.wire.go_to(end.port, reply := end.packet.reversed())
            return self._carry(self._tracers.of(end.port).send(end.port, reply))

    def _check_translation(self, back: Stop, request: Packet) -> None:
        if back.packet != request.reversed():
            text = f"The reply comes from {back.packet.source}, though {request.destination} was called."
            cause = "It took another way than its request, and missed a translation."
            raise Dropped("NAT", f"{text} {cause}", self.thing("port", back.port))

    def _carry(self, step: Departure | Crossing) -> Stop:
        for _ in range(_MOST_ROUTERS):
            crossing = self._leave(step) if isinstance(step, Departure) else step
            if isinstance(crossing, Stop):
                return crossing
            port = self._enter(crossing)
            if (onward := self._tracers.of(port).receive(port, crossing.packet)) is None:
                return Stop(port, crossing.packet)
            step = onward
        raise self._loop(port)

    def _leave(self, departure: Departure) -> Crossing | Stop:
        port, packet, next_hop = departure.port, departure.packet, departure.next_hop
        self._count += 1
        self.wire.go_to(port, packet)
        self.wire.check_port(port)
        self._note(crossing := Crossing(port, self._neighbour(departure), packet, next_hop))
        it, network = self.thing("port", port), self.thing("network", self.wire.network(port["network_id"]))
        through = f", for the next hop {next_hop}" * (next_hop != packet.destination)
        self.passes("port", f"It leaves {it} on {network}{through}.", it)
        self.wire.check_source(port, packet)
        self._tracers.ask_all(lambda it: it.leaving(port, packet), port)
        return crossing if crossing.receiver else self._outside.take(departure, self.target)

    def _neighbour(self, departure: Departure) -> Row | None:
        port, address = departure.port, departure.next_hop
        found = holders.on_network(self.tx, port["network_id"], address)
        if all(map(holders.only_reserves, found)):
            on_network = self.tx.table("port").c.network_id == port["network_id"]
            found = [it for it in holders.with_pair(self.tx, address, on_network) if it["id"] != port["id"]] or found
        # Other projects' things are looked at only on the way to the caller's own, and as routers on the way back.
        may_be_foreign = self.target or (departure.packet.is_reply and address != departure.packet.destination)
        return next((each for each in found if may_be_foreign or self._sight.owns(each)), None)

    def _enter(self, crossing: Crossing) -> Row:
        sender, holder, packet, place = crossing.sender, crossing.receiver, crossing.packet, self.diary.place
        assert holder
        self.wire.go_to(holder, packet)
        port = self._tracers.of(holder).answerer(holder)
        self._note(replace(crossing, receiver=port), is_amended=sender is not None)
        if sender:
            self.diary.place = place
            self.wire.cross(sender, port)
        self.wire.go_to(port, packet)
        self.wire.check_port(port)
        if not sender:
            self.wire.check_uplink(port)
        self._tracers.ask_all(lambda it: it.entering(port, packet), port)
        it = self.thing("port", port)
        self.passes("port", f"It comes{' from outside' * (not sender)} to {it}.", it)
        self.has_crossed = True
        return port

    def _note(self, crossing: Crossing, is_amended: bool = False) -> None:
        if not self._depth:
            self.crossings[len(self.crossings) - is_amended :] = [crossing]
            self.has_crossed = False

    def _loop(self, port: Row) -> Dropped:
        it = self.thing("port", port)
        return Dropped("route", f"It goes round in a loop, which passes {it}.", it)


def _are_one(reached: Row, meant: Row) -> bool:
    """A router answers at any of its ports, and a guest for an address that another port reserves."""
    if is_service_port(meant):
        return bool(reached["work_id"] == meant["work_id"])
    is_shared = holders.only_reserves(meant) and reached["network_id"] == meant["network_id"]
    return bool(is_shared or reached["id"] == meant["id"])
