"""What hosts are told of a live trace, and what they report."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from netmuster.extensions import Value

MOST_SIGHTINGS = 128
RESET = "reset"

# A packet waits until its sender knows the next hop's MAC, so the question for that is followed too, by ARP or ND.
What = Literal["request", "reply", "question", "answer"]


class Probe(Struct, frozen=True):
    """One packet, to be sent as if by the guest of a port."""

    port_id: str
    mac: str
    next_hop: str
    next_mac: str | None  # None: ask for it, as the guest would.
    protocol: Literal["icmp", "tcp", "udp"]
    source: str
    destination: str
    source_port: int
    port: int
    size: int  # With its IP header. 0 is the least.


class Lookout(Value, frozen=True):
    """Has the receiver look out for a probe and its reply, and send it if that is given."""

    kind = "trace_lookout"
    epoch: int
    token: int  # What the probe is known by, whatever is done to its addresses.
    places: tuple[str, ...]  # The stems of the ports on its way.
    next_hops: tuple[str, ...]
    probe: Probe | None = None


class Sighting(Struct, frozen=True, order=True):
    place: str  # The stem of a port's id, or nothing for a tunnel or a NIC.
    is_outgoing: bool  # From the host's bridge, to that place.
    what: What
    about: str  # The address, for a question or an answer. RESET for a reply that is one.
    source_mac: str
    destination_mac: str


class Report(Struct, frozen=True, omit_defaults=True):
    """The data of a `Lookout`'s status."""

    sightings: Annotated[tuple[Sighting, ...], Meta(max_length=MOST_SIGHTINGS)] = ()
    is_unanswered: bool = False  # The next hop did not tell its MAC.
    failure: Annotated[str, Meta(max_length=1000)] = ""  # Why the host could not do its part.
