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
    # The first thing that stops the packet if the model does not, with the number of hops before it.
    doubt: tuple[int, Place, Dropped] | None = None

    def passes(self, step: str, text: str, by: Thing) -> None:
        self.relies_on(by)
        if not self.place.is_foreign:
            self._add(step, text, by, passes=True)
        elif not (self.hops and self.hops[-1]["step"] == _FOREIGN_STEP):
            self._add(_FOREIGN_STEP, f"It passes {FOREIGN}.", FOREIGN, passes=True)

    def relies_on(self, thing: Thing) -> None:
        if self._is_unapplied(thing):
            self.doubts(self._for_unapplied(thing))

    def _is_unapplied(self, thing: Thing) -> bool:
        host = self.place.host
        if not (host and host.behind_since):
            return False
        if thing.is_pending or not thing.changed_at:
            return thing.is_pending
        if host.unapplied is not None and thing.published_as and thing.published_as not in host.unapplied:
            return False  # Times are in whole seconds, and cannot tell what came just before it fell behind.
        return datetime.fromisoformat(thing.changed_at).timestamp() >= int(host.behind_since)

    def _for_unapplied(self, thing: Thing) -> Dropped:
        text = f"A change to {thing} is not yet applied"
        if not (self.shows_hosts and (host := self.place.host)):
            return Dropped("change", f"{text}. If that lasts, tell an administrator.", thing)
        cause = "is not in sync" if host.is_alive else "has an agent that is down"
        return on_host("change", f"{text} on {host.name}, which {cause}.", host)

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

    def doubts(self, dropped: Dropped) -> None:
        """A host does not have what it was told. A rule that is sure to drop the packet is the better answer."""
        self.doubt = self.doubt or (len(self.hops), self.place, dropped)

    def drop_in_doubt(self) -> Dropped | None:
        """For a packet that the model would deliver."""
        if self.doubt is None:
            return None
        count, self.place, dropped = self.doubt
        del self.hops[count:]
        self.assume("What the host had before may still let it pass. A real probe would tell.")
        return self.drops(dropped)

    def warn(self, text: str) -> None:
        if not self.place.is_foreign and text not in self.warnings:
            self.warnings.append(text)

    def assume(self, text: str) -> None:
        self.is_complete = False
        self.warn(text)

    @contextmanager
    def forgetting(self) -> Iterator[None]:
        kept = self.place, list(self.hops), list(self.warnings), self.is_complete, self.doubt
        try:
            yield
        finally:
            self.place, self.hops, self.warnings, self.is_complete, self.doubt = kept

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
