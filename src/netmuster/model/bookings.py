"""A change to what a guest holds in Placement."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Rebooking:
    """The amounts are by resource class, for all of the consumer's ports on that provider together."""

    consumer: str
    provider: str
    before: Mapping[str, int]
    after: Mapping[str, int]

    def changes_to(self, held: Mapping[str, int]) -> dict[str, int]:
        """What it holds beyond its ports' needs stays, as that may be for a port that is being attached."""
        return {
            name: self.after.get(name, 0) - min(held.get(name, 0), self.before.get(name, 0))
            for name in self.before.keys() | self.after.keys()
        }
