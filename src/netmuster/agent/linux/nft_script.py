"""The commands that turn one nftables table into another. No I/O.

They come in pieces, meant for one transaction. Their order is also safe where they must go in several.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import islice, pairwise

from netmuster.extensions.agent.nft import NftChain, NftMap, NftSet, NftTable, holds_ranges
from netmuster.model.changes import changed_keys

MARK = "made-by-netmuster"  # An empty chain, since `nft --json` does not show a table's comment.
_ELEMENTS_IN_A_PIECE = 500


def replacement(table: str, new: NftTable | str | None) -> list[str]:
    """`table` is "FAMILY NAME". Text is a table's whole body."""
    removal = f"table {table}\ndelete table {table}\n"  # Declared first, so that the deletion cannot fail.
    if new is None:
        return [removal]
    body, rest = (new, []) if isinstance(new, str) else (new.objects, difference(table, NftTable(), new))
    return [f"{removal}table {table} {{\n{body}\n}}\nadd chain {table} {MARK}\n", *rest]


def can_become(old: NftTable, new: NftTable) -> bool:
    """In place. The kernel changes no set's type, and lets no rule jump to a chain that has a hook."""
    before, after = _sets_and_maps(old), _sets_and_maps(new)
    rewritten = (name for name in changed_keys(old.chains, new.chains) if name in old.chains and name in new.chains)
    return (
        old.objects == new.objects
        and all(before[name].declaration == after[name].declaration for name in before.keys() & after.keys())
        and all(bool(old.chains[name].hook) == bool(new.chains[name].hook) for name in rewritten)
    )


def transactions(table: str, old: NftTable, new: NftTable) -> list[list[str]]:
    """The kernel shows new ranges only an instant after their commit, so nothing relies on them until the next."""
    steps = old, _with_new_parts(old, new), _with_leaving_elements(old, new), new
    return [difference(table, before, after) for before, after in pairwise(steps) if before is not after]


def _with_new_parts(old: NftTable, new: NftTable) -> NftTable:
    """If they have a set of ranges, or a chain that a map is about to lead to. Nothing leads to them yet."""
    has_ranges = any(holds_ranges(it.declaration) for _, it in _only_in(_sets_and_maps(new), _sets_and_maps(old)))
    if not (has_ranges or _maps_lead_to_new_chains(old, new)):
        return old
    inner = {name: chain for name, chain in new.chains.items() if not chain.hook}
    counters = {*old.counters, *new.counters}
    return NftTable({**new.sets, **old.sets}, {**new.maps, **old.maps}, {**inner, **old.chains}, counters)


def _maps_lead_to_new_chains(old: NftTable, new: NftTable) -> bool:
    """A packet that is under way at the commit would see the new element, and find its chain empty."""
    verdicts = {f"{verb} {name}" for name in new.chains.keys() - old.chains.keys() for verb in ("jump", "goto")}
    maps = (new.maps[name] for name in new.maps.keys() & old.maps.keys())
    return bool(verdicts) and not all(verdicts.isdisjoint(each.elements.values()) for each in maps)


def _with_leaving_elements(old: NftTable, new: NftTable) -> NftTable:
    """A range may take the place of a plain set's element, or the reverse. A packet between the two would miss both."""
    changed = {name: (old.sets[name], it) for name, it in new.sets.items() if old.sets.get(name, it) != it}
    gaining = {name for name, (was, now) in changed.items() if _has_more(now, was)}
    losing = {name for name, (was, now) in changed.items() if _has_more(was, now)}
    ranges = {name for name, (_, now) in changed.items() if holds_ranges(now.declaration)}
    lingering = {name: _united(*changed[name]) for name in losing - ranges if gaining & ranges}
    # Not a set that gains ranges too: united with the old, they would be merged, and then replaced once more.
    lingering |= {name: old.sets[name] for name in ranges - gaining if gaining - ranges}
    return replace(new, sets={**new.sets, **lingering}) if lingering else new


def _has_more(one: NftSet, other: NftSet) -> bool:
    return not frozenset(one.elements).issubset(other.elements)


def _united(one: NftSet, other: NftSet) -> NftSet:
    return NftSet(one.declaration, {*one.elements, *other.elements})


def difference(table: str, old: NftTable, new: NftTable) -> list[str]:
    """A part is whole before anything leads to it, and nothing leads to it when it goes."""
    before, after = _sets_and_maps(old), _sets_and_maps(new)
    changed = {name: new.chains[name] for name in changed_keys(old.chains, new.chains) if name in new.chains}
    inner = {name: chain for name, chain in changed.items() if name not in old.chains and not chain.hook}
    gone = old.chains.keys() - new.chains.keys()
    hooked = {name for name in gone if old.chains[name].hook}
    return [
        *(f"add counter {table} {name}\n" for name in {*new.counters}.difference(old.counters)),
        *(f"add chain {table} {name}\n" for name in inner),
        *(f"add {_kind(it)} {table} {name} {{ {_line(it.declaration)} }}\n" for name, it in _only_in(after, before)),
        *(_rules(table, name, chain) for name, chain in inner.items()),
        *(piece for name, it in after.items() for piece in _changed_elements(table, name, before.get(name), it)),
        *(_rewriting(table, name, old.chains.get(name), it) for name, it in changed.items() if name not in inner),
        *(f"delete chain {table} {name}\n" for name in hooked),
        *(f"flush chain {table} {name}\n" for name in gone - hooked),
        *(f"delete {_kind(it)} {table} {name}\n" for name, it in _only_in(before, after)),
        *(f"delete chain {table} {name}\n" for name in gone - hooked),
        *(f"delete counter {table} {name}\n" for name in {*old.counters}.difference(new.counters)),
    ]


def elements(verb: str, table: str, name: str, listed: Collection[str]) -> Iterator[str]:
    rest = iter(sorted(listed))
    while some := ", ".join(islice(rest, _ELEMENTS_IN_A_PIECE)):
        yield f"{verb} element {table} {name} {{ {some} }}\n"


def _changed_elements(table: str, name: str, old: NftSet | NftMap | None, new: NftSet | NftMap) -> Iterator[str]:
    if old is new:
        return
    if isinstance(new, NftMap):
        was = old.elements if isinstance(old, NftMap) else {}
        keys = changed_keys(was, new.elements)
        gone: Collection[str] = [key for key in keys if key in was]
        come: Collection[str] = [f"{key} : {new.elements[key]}" for key in keys if key in new.elements]
    else:
        before, after = frozenset(old.elements if old else ()), frozenset(new.elements)
        come = after - before
        gone = before - after if len(before) + len(come) > len(after) else ()
    yield from elements("delete", table, name, gone)  # First, since a new range may overlap one that goes.
    yield from elements("add", table, name, come)


def _rewriting(table: str, name: str, old: NftChain | None, new: NftChain) -> str:
    head = f"flush chain {table} {name}\n" if old else ""
    if old and old.hook != new.hook:
        head += f"delete chain {table} {name}\n"
    if old is None or old.hook != new.hook:
        head += f"add chain {table} {name} {{ {_line(new.hook)} }}\n"
    return head + _rules(table, name, new)


def _rules(table: str, name: str, chain: NftChain) -> str:
    return "".join(f"add rule {table} {name} {rule}\n" for rule in chain.rules)


def _sets_and_maps(table: NftTable) -> dict[str, NftSet | NftMap]:
    return {**table.sets, **table.maps}


def _only_in(these: Mapping[str, NftSet | NftMap], others: Collection[str]) -> Iterator[tuple[str, NftSet | NftMap]]:
    return ((name, each) for name, each in these.items() if name not in others)


def _kind(part: NftSet | NftMap) -> str:
    return "map" if isinstance(part, NftMap) else "set"


def _line(text: str) -> str:
    return text.rstrip("; \n") + ";"
