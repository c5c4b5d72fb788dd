"""From a trace's way to its probe, and the points at which hosts should see that."""

import secrets
from collections.abc import Iterator

from msgspec import Struct

from netmuster.extensions import stem
from netmuster.extensions.server import BadRequest, HostState, Row, is_service_port
from netmuster.services.trace.model import Probe, Sighting
from netmuster.services.trace.server.answer import Traced
from netmuster.services.trace.server.crossings import Crossing


class Checkpoint(Struct, frozen=True):
    host_id: str
    host: str | None  # Its name, for those who may know it.
    place: str  # As in a `Sighting`.
    is_outgoing: bool
    is_reply: bool
    source_mac: str | None
    destination_mac: str | None
    text: str  # It completes "It was seen".
    suspects: str  # What it means if the probe is lost just after.
    port: Row  # As `decided_by`.
    next_hop: str  # Empty if the caller is not to learn whether that answers.

    @property
    def is_start(self) -> bool:
        """Of a crossing."""
        return bool(self.place) and not self.is_outgoing

    def fits(self, seen: Sighting) -> bool:
        return seen.what == ("reply" if self.is_reply else "request") and self._is_on_its_way(seen)

    def fits_question(self, seen: Sighting) -> bool:
        return (seen.what, seen.about) == ("question", self.next_hop) and self._is_on_its_way(seen)

    def fits_answer(self, seen: Sighting) -> bool:
        """That goes the other way."""
        is_back = (seen.place, seen.is_outgoing) == (self.place, not self.is_outgoing)
        return is_back and (seen.what, seen.about, seen.destination_mac) == ("answer", self.next_hop, self.source_mac)

    def _is_on_its_way(self, seen: Sighting) -> bool:
        is_here = (seen.place, seen.is_outgoing) == (self.place, self.is_outgoing)
        return is_here and (seen.source_mac == self.source_mac or seen.destination_mac == self.destination_mac)


class Plan(Struct, frozen=True):
    token: int
    probe: Probe
    checkpoints: tuple[Checkpoint, ...]
    is_whole: bool  # If the last is reached, the way is open.
    is_last_barred: bool  # The trace has the packet dropped before that one.


class NotSent(Exception):
    """Says why there is nothing to probe."""


_AT_A_PORT = "Look for another program's firewall on its host: `netmuster doctor` there names those that it knows."
_ON_THE_WIRE = "Look for a firewall on either host or between them, and at the switches."
_IN_A_SERVICE = "Look for rules or routes that were added by hand in its namespace."
_IN_A_GUEST = (
    "The guest did not answer. See that it is running, has its address, and that its own firewall allows this."
)
_OUTSIDE = "Nothing came back from beyond there."
_NOT_YOURS = "The cause is not in your project's settings, so ask an administrator."


def plan(traced: Traced) -> Plan:
    crossings, wire = traced.walk.crossings, traced.walk.wire
    if not crossings:
        raise NotSent("the packet would not leave its port")
    first, packet = crossings[0], crossings[0].packet
    if first.sender is None or is_service_port(first.sender) or not traced.sight.owns(first.sender):
        raise BadRequest("A live trace must begin at a guest's port, since its probe is sent from there.")
    if _host(traced, first.sender).is_simulated:
        raise NotSent("its port is on a simulated host")
    ports = [port for each in crossings for port in (each.sender, each.receiver) if port]
    probe = Probe(
        first.sender["id"],
        first.sender["mac_address"],
        first.next_hop,
        first.receiver["mac_address"] if first.receiver else None,
        packet.protocol,
        packet.source,
        packet.destination,
        packet.source_port,
        packet.port,
        min(wire.network(port["network_id"])["mtu"] for port in ports),
    )
    # A program need not answer a datagram that it does not understand.
    followed = (each for each in crossings if not (each.packet.is_reply and packet.protocol == "udp"))
    checkpoints = tuple(point for each in followed for point in _checkpoints(traced, each))
    last, end = checkpoints[-1], crossings[-1].receiver
    is_at_end = end and (last.place, last.is_outgoing, last.is_reply) == (
        stem(end["id"]),
        True,
        crossings[-1].packet.is_reply,
    )
    is_last_barred = bool(is_at_end) and not (traced.is_whole or traced.walk.has_crossed)
    return Plan(secrets.randbits(31) + 1, probe, checkpoints, traced.is_whole, is_last_barred)


def _checkpoints(traced: Traced, crossing: Crossing) -> Iterator[Checkpoint]:
    """A member gets those at its own ports alone."""
    sight, sender, receiver = traced.sight, crossing.sender, crossing.receiver
    here, there = (traced.walk.wire.host_of(port) if port else None for port in (sender, receiver))
    source_mac = sender["mac_address"] if sender else None
    destination_mac = receiver["mac_address"] if receiver and not sender else None
    next_hop = crossing.next_hop if sight.is_admin or (receiver and sight.owns(receiver)) else ""

    def point(port: Row, place: str, is_outgoing: bool, text: str, suspects: str) -> Checkpoint:
        host, it = _host(traced, port), sight.thing("port", port)
        if not sight.is_admin and suspects not in (_IN_A_GUEST, _OUTSIDE):
            suspects = _NOT_YOURS
        name, by = host.name if sight.is_admin else None, {"type": it.type, "id": it.id, "name": it.name}
        return Checkpoint(
            host.id,
            name,
            place,
            is_outgoing,
            crossing.packet.is_reply,
            source_mac,
            destination_mac,
            text,
            suspects,
            by,
            next_hop,
        )

    if sender and sight.owns(sender):
        suspects = _AT_A_PORT if receiver or sight.is_admin else _OUTSIDE
        yield point(sender, stem(sender["id"]), False, f"coming from {sight.thing('port', sender)}", suspects)
    if sight.is_admin and here is not there:
        if sender and here:
            yield point(sender, "", True, f"leaving {here.name}", _ON_THE_WIRE if receiver else _OUTSIDE)
        if receiver and there:
            yield point(receiver, "", False, f"arriving at {there.name}", _AT_A_PORT)
    if receiver and there and sight.owns(receiver):
        suspects = _IN_A_SERVICE if is_service_port(receiver) else _IN_A_GUEST
        yield point(receiver, stem(receiver["id"]), True, f"going into {sight.thing('port', receiver)}", suspects)


def _host(traced: Traced, port: Row) -> HostState:
    host = traced.walk.wire.host_of(port)
    assert host
    return host
