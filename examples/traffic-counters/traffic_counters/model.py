"""What the two halves agree on."""

from msgspec import Struct

from netmuster.extensions import Tracked

NAME = "traffic_counters"


class Counter(Tracked, frozen=True):
    kind = "traffic_counter"
    router_id: str
    cidr: str


class Counts(Struct, frozen=True):
    bytes_to: int = 0
    bytes_from: int = 0
