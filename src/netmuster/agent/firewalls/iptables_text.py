"""Reads a table as `iptables-save` prints it. No I/O."""

import re
from collections.abc import Iterator
from dataclasses import replace
from ipaddress import ip_network

from netmuster.agent.firewalls.rules import PROTOCOLS, UNKNOWN, Condition, Hook, Rule, Table, Verdict

_WORD = re.compile(r'"(?:[^"\\]|\\.)*"|\S+')
_VERDICTS: dict[str, Verdict] = {
    "ACCEPT": "accept",
    "DROP": "drop",
    "REJECT": "drop",
    "RETURN": "return",
    "NFQUEUE": "accept",  # Another program decides.
}
_SAID_BY_THEIR_OPTIONS = {
    "addrtype",
    "comment",
    "conntrack",
    "icmp",
    "mark",
    "multiport",
    "physdev",
    "pkttype",
    "state",
    "tcp",
    "udp",
}
_NAMES = {"--ctstate": "state", "--state": "state", "--dst-type": "destination type", "--pkt-type": "cast"}


def parse(program: str, name: str, text: str) -> Table:
    table = Table(program, name, (6 if program.startswith("ip6") else 4,))
    for line in text.splitlines():
        match _WORD.findall(line):
            case [chain, policy, *_] if chain.startswith(":"):
                table.chains[chain[1:]] = []
                if policy in _VERDICTS:
                    table.hooks.append(Hook(chain[1:].lower(), chain[1:], _VERDICTS[policy]))
            case ["-A", chain, *words]:
                table.chains[chain] += _rules(words)
    return table


def _rules(words: list[str]) -> Iterator[Rule]:
    """A target that decides nothing, such as LOG, counts as a jump to an empty chain."""
    conditions: list[Condition] = []
    for option, value, is_negated in _options(words):
        if option in ("-j", "-g"):
            if value in _VERDICTS:
                yield Rule(conditions, _VERDICTS[value], text=" ".join(words))
            else:
                yield Rule(conditions, "jump" if option == "-j" else "goto", value)
            return
        if option == "--comment" or (option == "-m" and value in _SAID_BY_THEIR_OPTIONS):
            continue
        try:
            conditions.append(replace(_condition(option, value), is_negated=is_negated))
        except ValueError:
            conditions.append(UNKNOWN)


def _options(words: list[str]) -> Iterator[tuple[str, str, bool]]:
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        if word.startswith("-") and before != "--comment":
            yield word, after, before == "!"


def _condition(option: str, value: str) -> Condition:
    match option:
        case "-p":
            return Condition("protocol", [PROTOCOLS.get(value, int(value) if value.isdigit() else value)])
        case "-s" | "-d":
            return Condition("source" if option == "-s" else "destination", [ip_network(value)])
        case "-i" | "-o":
            return Condition("in" if option == "-i" else "out", [re.sub(r"\+$", "*", value)])
        case "--dport" | "--dports" | "--sport" | "--sports":
            spans = (each.split(":") for each in value.split(","))
            return Condition(
                "port" if option[2] == "d" else "source port",
                [range(int(span[0]), int(span[-1]) + 1) for span in spans],
            )
        case "--icmp-type":
            return Condition("icmp type", ["*" if value == "any" else int(value.partition("/")[0])])
        case "--mark":
            bits, _, mask = value.partition("/")
            return Condition("mark", [int(bits, 0)], mask=int(mask, 0) if mask else None)
        case "--physdev-is-bridged":
            return Condition("is bridged", [True])
    return Condition(_NAMES[option], value.lower().split(",")) if option in _NAMES else UNKNOWN
