"""The hops of a trace, as its caller may read them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime

from netmuster.extensions.server import Dropped, HostState, Packet, Row, Thing
from netmuster.services.trace.server.sight import FOREIGN

_FOREIGN_STEP = "another project"


@dataclass(frozen=True, slots=True)
class Place:
    """Where the packet is."""

    packet: Packet
    host: HostState | None = None
    is_foreign: bool = False


@dataclass(slots=True)
class Diary:
    shows_hosts: bool
    place: Place
    hops: list[Row] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    is_complete: bool = True  # Nothing had to be assumed.
    # The first change that a hop relies on and its host lacks, with the number of hops before it.
    unapplied: tuple[int, Place, Thing] | None = None

    def passes(self, step: str, text: str, by: Thing) -> None:
        if self.unapplied is None and self._is_unapplied(by):
            self.unapplied = len(self.hops), self.place, by
        if not self.place.is_foreign:
            self._add(step, text, by, passes=True)
        elif not (self.hops and self.hops[-1]["step"] == _FOREIGN_STEP):
            self._add(_FOREIGN_STEP, f"It passes {FOREIGN}.", FOREIGN, passes=True)

    def _is_unapplied(self, thing: Thing) -> bool:
        since = self.place.host and self.place.host.behind_since
        return bool(since and thing.changed_at and datetime.fromisoformat(thing.changed_at).timestamp() >= int(since))

    def masked(self, dropped: Dropped) -> Dropped:
        """All that can happen inside other projects' things reads the same."""
        if not self.place.is_foreign:
            return dropped
        return Dropped(_FOREIGN_STEP, f"It goes to {FOREIGN}, and does not come back to yours.", FOREIGN)

    def drops(self, dropped: Dropped) -> Dropped:
        dropped = self.masked(dropped)
        if self.place.is_foreign and self.hops and self.hops[-1]["step"] == _FOREIGN_STEP:
            self.hops.pop()
        self._add(dropped.step, str(dropped), dropped.by, passes=False)
        return dropped

    def drop_for_unapplied(self) -> Dropped | None:
        """For a packet that the model would deliver."""
        if self.unapplied is None:
            return None
        count, self.place, thing = self.unapplied
        del self.hops[count:]
        text = f"A change to {thing} is not yet applied"
        if not (self.shows_hosts and (host := self.place.host)):
            return self.drops(Dropped("change", f"{text}. If that lasts, tell an administrator.", thing))
        cause = "is not in sync" if host.is_alive else "has an agent that is down"
        return self.drops(on_host("change", f"{text} on {host.name}, which {cause}.", host))

    def warn(self, text: str) -> None:
        if not self.place.is_foreign and text not in self.warnings:
            self.warnings.append(text)

    def assume(self, text: str) -> None:
        self.is_complete = False
        self.warn(text)

    @contextmanager
    def forgetting(self) -> Iterator[None]:
        kept = self.place, list(self.hops), list(self.warnings), self.is_complete, self.unapplied
        try:
            yield
        finally:
            self.place, self.hops, self.warnings, self.is_complete, self.unapplied = kept

    def _add(self, step: str, text: str, by: Thing, passes: bool) -> None:
        place = self.place
        self.hops.append(
            {
                "direction": "reply" if place.packet.is_reply else "request",
                "step": step,
                "host": place.host.name if place.host and self.shows_hosts else None,
                "type": by.type,
                "id": by.id,
                "name": by.name,
                "packet": None if place.is_foreign else str(place.packet),
                "text": text,
                "passes": passes,
            }
        )


def host_thing(host: HostState) -> Thing:
    return Thing("host", host.id, host.name, host.name)


def on_host(step: str, text: str, host: HostState, verb: str = "show") -> Dropped:
    return Dropped(step, text, host_thing(host), [f"netmuster host {verb} {host.id}"])
