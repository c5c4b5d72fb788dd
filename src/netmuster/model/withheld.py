"""What a host keeps of the rows that a server has not been able to publish since it started.

Such a server has no last good values, so its snapshots lack them. But a host that was running still has them.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec import Raw, json
from msgspec.structs import replace

from netmuster.model.link import Delta, Entry, Key, Snapshot, encode
from netmuster.model.reading import names_in
from netmuster.model.wanted import Member, Port, Value


class Withheld(Value, frozen=True):
    """Has the name of a publisher as its id."""

    kind = "withheld"
    row_ids: tuple[str, ...]
    foreign_kinds: tuple[str, ...]  # Only other publishers give these, so one that is missing is meant to be.


class Keeper:
    def __init__(self) -> None:
        self._withheld: dict[str, Withheld] = {}
        self._kept: dict[Key, Value] = {}

    def amend(self, update: Snapshot | Delta, held: Iterable[Value]) -> Snapshot | Delta:
        """The update that keeps what is withheld, of all that is `held` now, for as long as it is withheld."""
        if isinstance(update, Delta) and not self._kept:
            return update
        news = {it.id: json.decode(it.value, type=Withheld) for it in update.put if it.kind == Withheld.kind}
        if isinstance(update, Snapshot):
            self._withheld, self._kept = news, {(it.kind, it.id): it for it in held} if news else {}
            self._let_go((it.kind, it.id) for it in update.put)
            kept = (Entry(*key, Raw(encode(value))) for key, value in self._kept.items())
            return replace(update, put=(*update.put, *kept)) if self._kept else update
        self._withheld = {id: it for id, it in self._withheld.items() if (it.kind, id) not in update.drop} | news
        loose = self._let_go((*update.drop, *((it.kind, it.id) for it in update.put)))
        return replace(update, drop=(*update.drop, *loose))

    def _let_go(self, told: Iterable[Key]) -> set[Key]:
        """Of what the server has spoken of, and then of what no withheld row accounts for, which is returned."""
        for key in told if self._kept else ():
            self._kept.pop(key, None)
        loose = self._kept.keys() - _tied(self._kept, self._withheld.values())
        self._kept = {key: value for key, value in self._kept.items() if key not in loose}
        return loose


def _tied(missing: Mapping[Key, Value], withheld: Iterable[Withheld]) -> set[Key]:
    """The values that have or name a withheld row's id, and those that are missing along with them."""
    names = {key: names_in(value) | {value.id} for key, value in missing.items() if key[0] != Withheld.kind}
    by_name, ids = defaultdict[str, list[Key]](list), {id for _, id in names}
    for key, own in names.items():
        for name in own:
            by_name[name].append(key)
    left = [
        key for it in withheld for id in it.row_ids for key in by_name.get(id, ()) if key[0] not in it.foreign_kinds
    ]
    tied = set(left)
    while left:
        for name in names[left.pop()] & ids:
            # A port may have failed over, and a member may have been evicted. Neither is kept on a guess.
            found = {key for key in by_name.pop(name, ()) if key[0] not in (Port.kind, Member.kind)} - tied
            tied |= found
            left += found
    return tied
