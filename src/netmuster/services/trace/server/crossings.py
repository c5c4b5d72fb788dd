"""The pieces of a packet's way."""

from dataclasses import dataclass

from netmuster.extensions.server import Packet, Row


@dataclass(frozen=True, slots=True)
class Crossing:
    """Over one network. An end is None where it is outside, or unknown."""

    sender: Row | None
    receiver: Row | None
    packet: Packet
    next_hop: str


@dataclass(frozen=True, slots=True)
class Stop:
    """Where a packet has come to: into a port, or beyond it, to where the trace cannot look."""

    port: Row
    packet: Packet
    is_beyond: bool = False
