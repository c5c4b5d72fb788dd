"""Reads what `nft --stateless list table` prints. No I/O."""

import re
from dataclasses import dataclass, replace

from netmuster.extensions.agent.nft import NftChain, NftMap, NftSet, NftTable, is_filled_by_rules

_PART = re.compile(r"^\t(\S[^\n]*) (\S+) \{[^\n]*\n(.*?)^\t\}\n", re.MULTILINE | re.DOTALL)
_ELEMENTS = re.compile(r"^\t\telements = \{(.*)\}\n", re.MULTILINE | re.DOTALL)
_ELEMENT = re.compile(r'(?=\S)(?:[^",]+|"[^"]*")+')
_KEY_AND_VALUE = re.compile(r'^((?:[^"\n]|"[^"]*")*?) : (.*)', re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Listing:
    table: NftTable  # Without the elements that rules have added.
    rest: tuple[str, ...]  # What that value has no place for, such as the table's flags or a quota.

    def in_words_of(self, source: NftTable, model: "Listing") -> NftTable:
        """Where it agrees with `model`, which is how nft lists `source`. Not all that nft prints would load again."""

        def declaration(own: NftSet | NftMap, name: str) -> str:
            listed = model.table.sets.get(name) or model.table.maps.get(name)
            is_same = listed and listed.declaration == own.declaration
            return (source.sets.get(name) or source.maps[name] if is_same else own).declaration

        def chain(own: NftChain, name: str) -> NftChain:
            if name not in source.chains:
                return own
            written, listed = source.chains[name], model.table.chains[name]
            return NftChain(
                written.rules if own.rules == listed.rules else own.rules,
                written.hook if own.hook == listed.hook else own.hook,
            )

        return replace(
            self.table,
            sets={name: replace(it, declaration=declaration(it, name)) for name, it in self.table.sets.items()},
            maps={name: replace(it, declaration=declaration(it, name)) for name, it in self.table.maps.items()},
            chains={name: chain(it, name) for name, it in self.table.chains.items()},
        )


def parse(text: str) -> Listing:
    sets, maps, chains, counters = {}, {}, {}, []
    rest = _lines(_PART.sub("", text))
    for kind, name, body in _PART.findall(text):
        if kind == "chain":
            lines = _lines(body)
            hook = lines.pop(0) if lines and lines[0].startswith("type ") else ""
            chains[name] = NftChain(lines, hook)
        elif kind == "counter":
            counters.append(name)
        elif kind == "set":
            sets[name] = NftSet(*_contents(body))
        elif kind == "map":
            declaration, elements = _contents(body)
            maps[name] = NftMap(declaration, dict(_KEY_AND_VALUE.findall("\n".join(elements))))
        else:
            rest += [f"{kind} {name}", *_lines(body)]
    return Listing(NftTable(sets, maps, chains, counters), tuple(rest))


def _contents(body: str) -> tuple[str, list[str]]:
    # Only a table given as text can have auto-merge. Newer versions of nft remark on how full a set is.
    lines = (line.partition("#")[0].strip() for line in _lines(_ELEMENTS.sub("", body)) if line != "auto-merge")
    declaration, listed = "; ".join(lines), _ELEMENTS.search(body)
    if listed is None or is_filled_by_rules(declaration):
        return declaration, []
    return declaration, [element.strip() for element in _ELEMENT.findall(listed[1])]


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]
