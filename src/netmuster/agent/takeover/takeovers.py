"""The takeovers that the server has yet to settle, as changes to what it last said. No I/O and no clock.

They are this host's own, and those that its peers have told it of. Each lasts as long as the standby's stay that it
was made on: the server ends that stay whether it accepts the takeover or not.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from netmuster.model.grants import Grant, Heir, mark_of
from netmuster.model.link import Taken
from netmuster.model.state import WantedState
from netmuster.model.wanted import Endpoint, Port, Value

Announced = tuple[str, str]  # A host, and the mark of its stay.


class Takeovers:
    def __init__(self, taken: Sequence[Taken] = ()) -> None:
        self.taken = tuple(taken)
        self._heard: set[Announced] = set()

    def take(self, wanted: WantedState, lost: Collection[str], is_built: Callable[[Port], bool], now: float) -> bool:
        """Takes the work of the `lost` hosts for which all is ready here. Returns whether there was any."""
        by_work, grants, earlier = defaultdict[str, list[Port]](list), wanted.told(Grant), self.taken
        done = {each.work_id for each in earlier}
        for port in wanted.told(Port).values() if lost else ():
            if port.work_id and port.standby_for in lost and port.work_id not in done:
                by_work[port.work_id].append(port)
        self.taken += tuple(
            Taken(id, tuple(mark_of(port.token) for port in ports), now)
            for id, ports in by_work.items()
            if all(port.id in grants and is_built(port) for port in ports)
        )
        return len(self.taken) > len(earlier)

    def hear(self, announced: Iterable[Announced]) -> bool:
        """Returns whether any is news."""
        count = len(self._heard)
        self._heard.update(announced)
        return len(self._heard) > count

    def amend(self, wanted: WantedState) -> None:
        """After each change to either."""
        if self.taken or self._heard:
            heirs = {(heir.host_id, heir.mark): heir for heir in wanted.told(Heir).values()}
            own = ((it, [(wanted.host_id, mark) for mark in it.marks]) for it in self.taken)
            lasting = {it: stays for it, stays in own if any(stay in heirs for stay in stays)}
            self.taken, self._heard = tuple(lasting), self._heard & heirs.keys()
            stays = self._heard.union(*lasting.values())
            wanted.amend(value for stay in stays if stay in heirs for value in _changes(heirs[stay], wanted))


def _changes(heir: Heir, wanted: WantedState) -> Iterator[Value]:
    endpoints, port = wanted.told(Endpoint), wanted.told(Port).get(heir.id)
    if (old := endpoints.get(heir.id)) and (new := endpoints.get(f"{heir.id}@{heir.host_id}")):
        # The two change places, so that the old owner still gets broadcasts, and with them the claims.
        yield from (replace(old, host_id=new.host_id), replace(new, host_id=old.host_id))
    if port and not port.standby_for:
        yield replace(port, standby_for=heir.host_id, claims=())
    elif port and (grant := wanted.told(Grant).get(port.id)):
        yield replace(port, standby_for=None, claims=grant.claims)
