"""Reads a table as `nft --json` lists it. No I/O."""

from collections.abc import Callable, Iterator, Mapping
from ipaddress import ip_network
from typing import Any

from netmuster.agent.firewalls.rules import ICMP_TYPES, PROTOCOLS, UNKNOWN, Condition, Hook, Rule, Table, Verdict

Json = dict[str, Any]

VERSIONS = {"ip": (4,), "ip6": (6,), "inet": (4, 6), "bridge": (4, 6)}
_VERDICTS: dict[str, Verdict] = {
    "accept": "accept",
    "drop": "drop",
    "reject": "drop",
    "return": "return",
    "jump": "jump",
    "goto": "goto",
}
_HARMLESS = {"counter", "log", "mangle"}
_SPELLINGS: dict[str, Mapping[str, object]] = {
    "protocol": PROTOCOLS,
    "icmp type": ICMP_TYPES,
    "version": {"ipv4": 4, "ipv6": 6},
    "cast": {"host": "unicast"},
}
_FIELDS = {
    **dict.fromkeys(("l4proto", "ip protocol", "ip6 nexthdr"), "protocol"),
    **dict.fromkeys(("tcp dport", "udp dport", "th dport"), "port"),
    **dict.fromkeys(("tcp sport", "udp sport", "th sport"), "source port"),
    **dict.fromkeys(("ip saddr", "ip6 saddr"), "source"),
    **dict.fromkeys(("ip daddr", "ip6 daddr"), "destination"),
    **dict.fromkeys(("iif", "iifname"), "in"),
    **dict.fromkeys(("oif", "oifname"), "out"),
    "nfproto": "version",
    "icmp type": "icmp type",
    "pkttype": "cast",
    "mark": "mark",
    "iifgroup": "in group",
    "oifgroup": "out group",
    "ct state": "state",
    "ct status": "status",
    "fib oif": "has route back",
}


def parse(name: str, listed: list[Json]) -> Table:
    """`name` is "FAMILY NAME"."""
    table = Table("nft", name, VERSIONS[name.partition(" ")[0]])
    for each in listed:
        if (chain := each.get("chain", {})).get("type") == "filter":
            table.hooks.append(Hook(chain["hook"], chain["name"], _VERDICTS[chain["policy"]]))
        elif rule := each.get("rule"):
            table.chains.setdefault(rule["chain"], []).extend(_rules(rule["expr"], []))
    return table


def _rules(statements: list[Json], conditions: list[Condition]) -> Iterator[Rule]:
    for kind, it in (pair for statement in statements for pair in statement.items()):
        if kind == "match":
            conditions += _conditions(it["left"], it["right"], it["op"])
        elif kind == "vmap" and isinstance(it["data"], dict):
            for key, verdict in it["data"]["set"]:
                yield from _rules([verdict], [*conditions, *_conditions(it["key"], key, "==")])
        elif kind in ("vmap", "queue"):  # Anything may come of these.
            yield Rule([*conditions, UNKNOWN], "accept")
        elif kind in _VERDICTS:
            yield Rule(conditions, _VERDICTS[kind], it["target"] if kind in ("jump", "goto") else "")
        elif kind == "xt" and (it or {}).get("name") == "REJECT":
            yield Rule(conditions, "drop")
        elif kind not in _HARMLESS and not (kind == "xt" and (it or {}).get("name") == "comment"):
            conditions.append(UNKNOWN)


def _conditions(left: Json, right: Any, operator: str) -> Iterator[Condition]:
    left, mask = left["&"][:2] if "&" in left else (left, None)
    header = left.get("payload", {}).get("protocol")
    # To speak of a header is also to ask for its protocol.
    if header in PROTOCOLS:
        yield Condition("protocol", [PROTOCOLS[header]])
    elif header in VERSIONS:
        yield Condition("version", VERSIONS[header])
    field = _FIELDS.get(_subject(left))
    if field is None or operator not in ("==", "!=", "in") or not (mask is None or field == "mark"):
        yield UNKNOWN
        return
    try:
        yield Condition(field, list(_choices(right, _reader(field))), operator == "!=", mask)
    except ValueError:
        yield UNKNOWN


def _subject(left: Json) -> str:
    match left:
        case {"payload": {"protocol": header, "field": field}}:
            return f"{header} {field}"
        case {"meta": {"key": key}}:
            return str(key)
        case {"ct": {"key": key}}:
            return f"ct {key}"
        case {"fib": {"result": result, "flags": flags}} if "saddr" in flags:
            return f"fib {result}"
    return ""


def _reader(field: str) -> Callable[[Any], object]:
    if field in ("source", "destination"):
        return lambda value: ip_network(value, strict=False)
    return lambda value: _SPELLINGS.get(field, {}).get(value, value)


def _choices(right: Any, read: Callable[[Any], object]) -> Iterator[object]:
    match right:
        case [*members] | {"set": [*members]}:
            for each in members:
                yield from _choices(each, read)
        case {"elem": {"val": value}}:
            yield from _choices(value, read)
        case {"range": [int(first), int(last)]}:
            yield range(first, last + 1)
        case {"prefix": {"addr": int(first), "len": length}}:  # So nft lists the upper bits of a mark.
            yield range(first, first + 2 ** (32 - length))
        case {"prefix": {"addr": address, "len": length}}:
            yield read(f"{address}/{length}")
        case int() | str() if not str(right).startswith("@"):
            yield read(right)
        case _:
            raise ValueError(f"{right} is not known by its listing alone.")
