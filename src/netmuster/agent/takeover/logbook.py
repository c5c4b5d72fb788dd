"""Logs the work that this host takes over and gives up, whether by its own decision or at the server's word."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from netmuster.model.link import Taken
from netmuster.model.state import WantedState
from netmuster.model.wanted import Member

log = logging.getLogger(__name__)
_IN_A_LINE = 20

Owners = Mapping[str, str | None]  # By piece of work, the host that this one stands by for, or None if it serves it.


class Logbook:
    def __init__(self, noun_of: Callable[[str], str]) -> None:
        self._noun_of = noun_of
        self._owners: Owners | None = None
        self._addresses: dict[str, str] = {}  # Of those owners, which may be members no longer when they lose it.

    def follow(self, wanted: WantedState, taken: Iterable[Taken]) -> None:
        earlier, self._owners = self._owners, wanted.derived(_owners)
        if earlier is self._owners:
            return
        members, known = wanted.all(Member), self._addresses
        self._addresses = {id: members[id].address for id in set(self._owners.values()) if id and id in members}
        if earlier is None:  # What it has at a start is no news.
            return
        own, claimed = {it.work_id for it in taken}, {it.work_id for it in wanted.service_ports() if it.claims}
        news = defaultdict[tuple[int, str], list[str]](list)
        for id, owner in self._owners.items():
            if (before := earlier.get(id)) and not owner:
                why = "it has stopped answering" if id in own else "the server says"
                level = logging.WARNING if id in own else logging.INFO
                news[level, f"Taking over from {_host(before, known)}, as {why}"].append(id)
            elif not owner and id not in earlier and id in claimed:
                news[logging.INFO, "Taking over from another host, as the server says"].append(id)
            elif owner and id in earlier and not before:
                news[logging.INFO, f"Standing by, as {_host(owner, self._addresses)} has taken over"].append(id)
        for (level, what), ids in news.items():
            for line in self._lines(ids):
                log.log(level, "%s: %s.", what, line)

    def _lines(self, ids: list[str]) -> Iterator[str]:
        for start in range(0, len(ids), _IN_A_LINE):
            yield ", ".join(f"{self._noun_of(id)} {id}" for id in ids[start : start + _IN_A_LINE])


def _owners(wanted: WantedState) -> Owners:
    return {port.work_id: port.standby_for for port in wanted.service_ports() if port.work_id}


def _host(id: str, addresses: Mapping[str, str]) -> str:
    return f"host {id} ({addresses[id]})" if id in addresses else f"host {id}"
