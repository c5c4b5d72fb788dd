"""An nftables table as a value, which the agent loads by difference. Each part is written in nft's own words."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from itertools import filterfalse, groupby

_NAME = re.compile(r"[A-Za-z_][\w./-]*", re.ASCII)
_FLAGS = re.compile(r"\bflags\s+([a-z]+(?:\s*,\s*[a-z]+)*)")

_Span = tuple[int, int, int]  # The IP version, or 0 for plain numbers. Then the first and the last.


@dataclass(frozen=True, slots=True)
class NftSet:
    """A named set, such as `NftSet("type ipv4_addr", ["10.0.0.1"])`.

    With `flags interval`, addresses or numbers that overlap are merged. The ranges of a concatenation are not, and the
    kernel refuses those that overlap. With `flags dynamic` or `timeout` the rules fill the set, and what they put there
    stays: it is given no elements.
    """

    declaration: str
    """All but the elements, with semicolons between: `type inet_service; flags interval`."""
    elements: Collection[str] = ()
    """In any order. A name is in double quotes."""

    def __post_init__(self) -> None:
        _check_elements(self.declaration, self.elements)
        is_mergeable = holds_ranges(self.declaration) and " . " not in self.declaration
        object.__setattr__(self, "elements", frozenset(_merged(self.elements) if is_mergeable else self.elements))


@dataclass(frozen=True, slots=True)
class NftMap:
    """A named map, such as `NftMap("type ifname : verdict", {'"tap1"': "jump guest"})`. No two keys may overlap."""

    declaration: str
    """As a set's."""
    elements: Mapping[str, str] = field(default_factory=dict)
    """By key, the value."""

    def __post_init__(self) -> None:
        _check_elements(self.declaration, self.elements)
        object.__setattr__(self, "elements", dict(self.elements))


@dataclass(frozen=True, slots=True)
class NftChain:
    """A chain. When one of its rules changes it is written anew, so the counters inside its rules start again."""

    rules: Sequence[str] = ()
    """In order."""
    hook: str = ""
    """For a chain that packets enter by: `type filter hook forward priority 0`, and perhaps `; policy drop`."""

    def __post_init__(self) -> None:
        _check_is_several(self.rules)
        object.__setattr__(self, "rules", tuple(self.rules))


@dataclass(frozen=True, slots=True)
class NftTable:
    """All of a table. The agent sends the kernel only the elements and chains that differ, to take effect at once.

    So put what changes often in sets and maps, and give chains names that last. The table is replaced whole only if a
    set or a map gets another declaration, a chain gains or loses its hook, or its `objects` change.
    """

    sets: Mapping[str, NftSet] = field(default_factory=dict)
    """By name. A rule says `@name`."""
    maps: Mapping[str, NftMap] = field(default_factory=dict)
    """Likewise."""
    chains: Mapping[str, NftChain] = field(default_factory=dict)
    """By name."""
    counters: Collection[str] = ()
    """The names of counters that outlast every change to the rules. A rule says `counter name NAME`."""
    objects: str = ""
    """The declarations of any others that its rules name, such as `ct timeout NAME { ... }`."""

    def __post_init__(self) -> None:
        _check_is_several(self.counters)
        for name in filterfalse(_NAME.fullmatch, (*self.sets, *self.maps, *self.chains, *self.counters)):
            raise ValueError(f"{name!r} is no name for nft: begin with a letter, and use letters, digits and _./-")
        if shared := self.sets.keys() & self.maps.keys():
            raise ValueError(f"A set and a map cannot both be called {min(shared)}.")
        for part in ("sets", "maps", "chains"):  # Copies, since a difference is taken long after.
            object.__setattr__(self, part, dict(getattr(self, part)))
        object.__setattr__(self, "counters", frozenset(self.counters))


def rules_by_source(sources: Iterable[str], verdict: str) -> Iterator[str]:
    """Rules that give `verdict` to packets from any of these addresses and prefixes, of either IP version."""
    # One for each length, since a rule's own set of ranges is empty for an instant after the rule takes effect.
    networks = sorted(set(map(_network, sources)), key=lambda it: (it.version, it.prefixlen, it))
    for mask, alike in groupby(networks, lambda it: it.netmask):
        listed = ", ".join(str(each.network_address) for each in alike)
        yield f"{'ip6' if mask.version == 6 else 'ip'} saddr & {mask} == {{ {listed} }} {verdict}"


def holds_ranges(declaration: str) -> bool:
    return "interval" in _flags(declaration)


def is_filled_by_rules(declaration: str) -> bool:
    return not _flags(declaration).isdisjoint(("dynamic", "timeout"))


def _flags(declaration: str) -> set[str]:
    return {flag.strip() for listed in _FLAGS.findall(declaration) for flag in listed.split(",")}


def _check_is_several(items: Collection[str]) -> None:
    if isinstance(items, str):
        raise TypeError(f"Give a list, not the text {items!r}.")


def _check_elements(declaration: str, elements: Collection[str]) -> None:
    _check_is_several(elements)
    if "auto-merge" in declaration:
        raise ValueError("Leave out auto-merge: the agent merges ranges itself, since it must know what is loaded.")
    if elements and is_filled_by_rules(declaration):
        raise ValueError(f"Only rules give elements to a set or a map with {declaration!r}.")


def _merged(elements: Iterable[str]) -> Iterator[str]:
    """Ranges that only touch stay apart, so that a new one does not disturb its neighbours."""
    spans: list[_Span] = []
    for element in elements:
        if span := _span(element):
            spans.append(span)
        else:
            yield element
    merged: list[_Span] = []
    for version, first, last in sorted(spans):
        if merged and merged[-1][0] == version and first <= merged[-1][2]:
            merged[-1] = version, merged[-1][1], max(last, merged[-1][2])
        else:
            merged.append((version, first, last))
    yield from (_spelling(*span) for span in merged)


@lru_cache(maxsize=2**12)
def _network(prefix: str) -> IPv4Network | IPv6Network:
    return ip_network(prefix, strict=False)


@lru_cache(maxsize=2**16)
def _span(element: str) -> _Span | None:
    """None for what only nft can read, such as a service's name."""
    first, _, last = (part.strip() for part in element.partition("-"))
    try:
        if "." not in first and ":" not in first:
            return 0, int(first, 0), int(last or first, 0)
        network = ip_network(first, strict=False)
        return network.version, int(network.network_address), int(ip_address(last or network.broadcast_address))
    except ValueError:
        return None


@lru_cache(maxsize=2**16)
def _spelling(version: int, first: int, last: int) -> str:
    kind = {0: int, 4: IPv4Address, 6: IPv6Address}[version]
    if first == last:
        return str(kind(first))
    size = last - first + 1
    if version and size.bit_count() == 1 and first % size == 0:
        return f"{kind(first)}/{(32 if version == 4 else 128) + 1 - size.bit_length()}"
    return f"{kind(first)}-{kind(last)}"
