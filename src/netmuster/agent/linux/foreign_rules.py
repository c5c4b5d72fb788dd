"""What other programs' nftables rules would do with the first packet of a flow from another host. No I/O.

That host's address is not known, so a condition that cannot be judged holds for an exception, and not for a drop.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

Json = dict[str, Any]
Packet = Mapping[str, tuple[object, ...]]  # By field, each way to spell its value.

_ANY: Packet = {"state": ("new",), "nfproto": ("ipv4",), "pkttype": ("host",)}
_NOT_OURS = ("lo", "docker", "br-", "virbr", "dnat")
_VERDICTS = ("accept", "drop", "reject", "return", "jump", "goto")


def packet(protocol: str, number: int, port: int | None = None) -> Packet:
    ping = {"icmp type": ("echo-request", 8)} if protocol == "icmp" else {}
    own = {f"{protocol} dport": (port,), "th dport": (port,)} if port else {}
    return {**_ANY, **dict.fromkeys(("l4proto", "ip protocol"), (protocol, number)), **own, **ping}


class Ruleset:
    def __init__(self, listed: list[Json]) -> None:
        """From `nft --json list ruleset`."""
        self._hooked = [it["chain"] for it in listed if "hook" in it.get("chain", ())]
        self._rules = defaultdict[tuple[str, ...], list[list[Json]]](list)
        for rule in (it["rule"] for it in listed if "rule" in it):
            self._rules[rule["family"], rule["table"], rule["chain"]].append(rule["expr"])

    def dropper(self, hook: str, packet: Packet) -> str | None:
        """The table that drops it."""
        for chain in self._hooked:
            table = chain["family"], chain["table"]
            is_foreign = table[0] in ("ip", "inet") and table != ("inet", "netmuster")
            if is_foreign and chain["hook"] == hook:
                verdict = self._verdict(table, chain["name"], packet) or chain.get("policy")
                if verdict in ("drop", "reject"):
                    return f"The table {' '.join(table)}"
        return None

    def _verdict(self, table: tuple[str, str], chain: str, packet: Packet) -> str | None:
        for rule in self._rules[(*table, chain)]:
            verdict, detail = _action(rule, packet)
            holds = [_holds(part["match"], packet) for part in rule if "match" in part]
            opaque = [part["xt"]["name"] for part in rule if (part.get("xt") or {}).get("type") == "match"]
            is_unsure = None in holds or bool(set(opaque) - {"comment"})
            # What iptables hides from nft is mostly its rule for known connections, which names no protocol.
            is_for_others = is_unsure and (verdict in ("drop", "reject", "return") or (opaque and True not in holds))
            if verdict is None or False in holds or is_for_others:
                continue
            if verdict not in ("jump", "goto"):
                return None if verdict == "return" else verdict
            if (inner := self._verdict(table, detail["target"], packet)) or verdict == "goto":
                return inner
        return None


def _action(rule: list[Json], packet: Packet) -> tuple[str | None, Any]:
    for part in rule:
        if isinstance(choices := part.get("vmap", {}).get("data"), dict):
            key = part["vmap"]["key"]
            chosen = (then for value, then in choices["set"] if _holds({"left": key, "right": value}, packet))
            return _action([next(chosen, {})], packet)
        if (part.get("xt") or {}).get("name") == "REJECT":
            return "reject", None
        if verdict := next((key for key in _VERDICTS if key in part), None):
            return verdict, part[verdict]
    return None, None


def _holds(match: Json, packet: Packet) -> bool | None:
    left, right = match["left"], match["right"]
    payload = left.get("payload", {})
    field = (
        f"{payload.get('protocol')} {payload.get('field')}"
        if payload
        else left.get("meta", left.get("ct", {})).get("key")
    )
    if field in packet and not str(right).startswith("@"):
        return any(_among(value, right) for value in packet[field]) != (match.get("op") == "!=")
    if field in ("iif", "iifname", "oif", "oifname", "status") and str(right).startswith(_NOT_OURS):
        return bool(match.get("op") == "!=")
    is_of_another_protocol = payload.get("protocol") not in (None, "ip", "th", "ether", *packet["l4proto"])
    return False if is_of_another_protocol else None


def _among(value: object, choices: Any) -> bool:
    if isinstance(choices, list):
        return any(_among(value, each) for each in choices)
    if isinstance(choices, dict) and "range" in choices:
        first, last = choices["range"]
        return isinstance(value, int) and isinstance(first, int) and value in range(first, last + 1)
    return _among(value, choices.get("set", [])) if isinstance(choices, dict) else bool(value == choices)
