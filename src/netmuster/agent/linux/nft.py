"""Keeps nftables tables loaded: changes them in place, and repairs those that somebody else has changed."""

import json
import threading
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain

import msgspec

from netmuster.agent.linux import netns, nft_kernel, nft_listing, nft_script
from netmuster.agent.linux.nft_listing import Listing
from netmuster.agent.linux.programs import ProgramFailed, run
from netmuster.extensions.agent.nft import NftTable

Rules = NftTable | str  # Text is a table's body, which can only be replaced whole.
_TOO_LONG = "Message too long"


class Tables:
    """Those of one network namespace, which the calling thread must be in, by "FAMILY NAME".

    Two of these would undo each other. Until another program is seen to write, the ruleset's generation is all that is
    watched, so a router's namespace costs no socket. From then on the kernel's events say which tables were touched.
    """

    def __init__(self, record: bytes = b"[{}, null]", *, is_shared: bool = False) -> None:
        """`record` is an earlier one's. `is_shared` says that other programs are expected to write."""
        self.kept, self._generation = msgspec.json.decode(record, type=tuple[dict[str, Rules], int | None])
        self.inherited = set(self.kept)  # An earlier run loaded these, and this one has yet to ask for them.
        self._doubted: set[str] = set()  # They may not be loaded as they are kept.
        self.edited: set[str] = set()  # Another program is known to have written to these since they were loaded.
        self._is_shared = is_shared
        self._events: nft_kernel.Events | None = None
        self._lock = threading.Lock()

    def record(self) -> bytes:
        with self._lock:
            return msgspec.json.encode([self.kept, None if self._doubted else self._generation], order="deterministic")

    def keep(self, name: str, rules: Rules | None) -> None:
        """It takes effect at once. None removes the table."""
        with self._lock:
            self._notice()
            self._load(name, rules)
            self.inherited.discard(name)

    def drop_inherited(self, name: str) -> None:
        """Unless it has been asked for meanwhile."""
        with self._lock:
            if name in self.inherited:
                self._notice()
                self._load(name, None)
                self.inherited.remove(name)

    def is_loaded(self, name: str) -> bool | None:
        """As it is kept. None while a load is under way, which this does not wait for."""
        if not self._lock.acquire(blocking=False):
            return None
        try:
            self._notice()
            return name in self.kept and name not in self._doubted
        finally:
            self._lock.release()

    def are_intact(self) -> bool:
        """As far as is known. The thread that directs failover asks, so it does not wait for a load to end."""
        if self._lock.acquire(blocking=False):
            try:
                self._notice()
            finally:
                self._lock.release()
        return not self._doubted

    def repair(self) -> None:
        """One that no longer loads does not hold up the others."""
        failures = []
        with self._lock:
            self._notice()
            for name in sorted(self._doubted):
                try:
                    self._load(name, self.kept[name])
                except ProgramFailed as error:
                    failures.append(f"The table {name} cannot be restored. {error}")
        if failures:
            raise ProgramFailed(" ".join(failures))

    def discard(self, name: str, elements: Mapping[str, Collection[str]]) -> None:
        """By set, elements that a table's rules have added."""
        with self._lock:
            self._notice()
            deletions = (nft_script.elements("delete", name, *each) for each in elements.items())
            self._write(name, [piece for pieces in deletions for piece in pieces])

    def close(self) -> None:
        """For when the namespace goes. The tables are loaded anew in the next."""
        with self._lock:
            if self._events:
                self._events.close()
            self._events = self._generation = None

    def _load(self, name: str, new: Rules | None) -> None:
        old, was_doubted = self.kept.get(name), name in self._doubted
        if new is not None and (new is old or new == old) and not was_doubted:
            return
        self._doubted.discard(name)  # First, so that what another program writes meanwhile still counts.
        try:
            if was_doubted or not self._change_as_kept(name, old, new):
                self._write(name, *_change_as_listed(name, old, new))
        except Exception:
            self._doubted = (self._doubted | {name} if was_doubted else self._doubted) & self.kept.keys()
            raise
        if new is None:
            self.kept.pop(name, None)
            self._doubted.discard(name)
        else:
            self.kept[name] = new
        if name not in self._doubted:
            self.edited.discard(name)

    def _change_as_kept(self, name: str, old: Rules | None, new: Rules | None) -> bool:
        if isinstance(old, NftTable) and isinstance(new, NftTable) and nft_script.can_become(old, new):
            with suppress(ProgramFailed):  # Perhaps one element was spelt in two ways, which a listing settles.
                self._write(name, *nft_script.transactions(name, old, new))
                return True
        return False

    def _write(self, name: str, *scripts: Sequence[str]) -> None:
        transactions = 0
        try:
            for _ in chain.from_iterable(map(_commits, scripts)):
                transactions += 1
        except Exception:
            if transactions:
                self._doubted.add(name)
            raise
        finally:
            if transactions:
                self._notice(Counter({name: transactions}))

    def _notice(self, own: Counter[str] | None = None) -> None:
        """Takes account of the transactions since the last call. `own` are ours, by table."""
        own, tables = own or Counter(), {*self.kept, *(own or ())}
        events = self._events.take() if self._events else None
        earlier, self._generation = self._generation, nft_kernel.generation()
        were_all_ours = earlier is not None and self._generation == earlier + own.total()
        if events is not None:
            self.edited.update(foreign := nft_kernel.writers(events, tables) - own)
            self._doubted.update(foreign)
        elif not were_all_ours or (self._events and not own):
            self._doubted.update(tables)
        if self._events is None and (self._is_shared or (earlier is not None and not were_all_ours)):
            self._events = nft_kernel.Events()


def listed_tables() -> dict[str, bool]:
    """By "FAMILY NAME", whether each table bears the mark of one that `Tables` made."""
    tables = {f"{it['family']} {it['name']}": False for it in _all("table")}
    return tables | {f"{it['family']} {it['table']}": True for it in _all("chain") if it["name"] == nft_script.MARK}


def _all(kind: str) -> list[dict[str, str]]:
    return [it[kind] for it in json.loads(run("nft", "--json", "list", f"{kind}s"))["nftables"] if kind in it]


def _change_as_listed(name: str, old: Rules | None, new: Rules | None) -> list[list[str]]:
    """From whatever is loaded, as after a restart or another program's edit."""
    if not nft_kernel.exists(name):
        return [] if new is None else [nft_script.replacement(name, new)]
    if new is None or (isinstance(new, str) and new != old):
        return [nft_script.replacement(name, new)]
    try:
        found, model = _listing(name), _model(name, new)
        return [] if found == model else _mending(name, nft_listing.parse(found), nft_listing.parse(model), new)
    except (ProgramFailed, ValueError):  # It is faulty, and must then leave what is loaded, or it needs a device here.
        return [["".join(nft_script.replacement(name, new))]]


def _mending(name: str, found: Listing, model: Listing, new: Rules) -> list[list[str]]:
    if found == model:
        return []
    if isinstance(new, NftTable) and found.rest == model.rest:
        loaded, wanted = found.in_words_of(new, model), model.in_words_of(new, model)
        if nft_script.can_become(loaded, wanted):
            return nft_script.transactions(name, loaded, wanted)
    return [nft_script.replacement(name, new)]


def _model(name: str, rules: Rules) -> str:
    """Only nft knows how it spells a rule or an element, so it lists these from a namespace made for the purpose."""
    with netns.inside_new():
        list(_commits(nft_script.replacement(name, rules)))
        return _listing(name)


def _listing(name: str) -> str:
    return run("nft", "--stateless", "--numeric", "list", "table", *name.split())


def _commits(pieces: Sequence[str]) -> Iterator[None]:
    """Yields after each transaction. There is one, unless the kernel takes less at once, as it does without root."""
    if not pieces:
        return
    try:
        run("nft", "--file", "-", input="".join(pieces))
    except ProgramFailed as error:
        if len(pieces) == 1 or _TOO_LONG not in str(error):
            raise
        yield from _commits(pieces[: len(pieces) // 2])
        yield from _commits(pieces[len(pieces) // 2 :])
    else:
        yield
