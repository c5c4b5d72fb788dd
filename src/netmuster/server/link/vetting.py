"""Checks all that a host says, before anything else sees it.

A message of the wrong shape is refused, which stops its agent. What a sound agent could send on an odd machine, or with
a careless role, is cut down to size instead, and the host gets a problem that says so.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec.structs import replace

from netmuster.model import link
from netmuster.model.errors import NetmusterError
from netmuster.model.wanted import Handover
from netmuster.server.metering import limits

T = TypeVar("T")

_NAME, _ADDRESS, _SENTENCE = 255, 45, 4000  # Characters.
_MOST_INTERFACES, _MOST_NAMES, _MOST_SENTENCES, _MOST_PEERS = 10_000, 4096, 1000, 10_000
_CONFIGURATIONS_BYTES, _DATA_BYTES, _DEPTH = 64 * 2**10, 2**20, 16
_Extensions = Annotated[list[link.Label], msgspec.Meta(max_length=100)]


def decode(content: bytes) -> link.ToServer:
    try:
        message = link.to_server.decode(_without_nuls(content))
    except (ValueError, RecursionError) as error:
        raise NetmusterError(f"The host sent a message that the server cannot read: {error}.") from None
    match message:
        case link.Beat() | link.NewKey() | link.Takeovers() | link.Call():
            return message
        case link.Applied():
            return replace(message, statuses=tuple(_statuses(message.statuses)))
        case link.ProbeReport():
            return link.ProbeReport(*(peers[:_MOST_PEERS] for peers in msgspec.structs.astuple(message)))
        case link.Facts():
            return _facts(message)
        case link.Hello():
            return replace(message, facts=_facts(message.facts))


def _without_nuls(content: bytes) -> bytes:
    """PostgreSQL cannot store one, and any program's output may hold one."""
    if rb"\u0000" not in content:
        return content
    return rb"\\".join(part.replace(rb"\u0000", rb"\ufffd") for part in content.split(rb"\\"))


def _statuses(statuses: Sequence[link.Status]) -> Iterator[link.Status]:
    for status in statuses:
        if len(status.kind) > _NAME or len(status.id) > _NAME:
            continue  # It is of nothing that the server has.
        # A handover holds a router's connections, at about 40 bytes each.
        most_bytes = limits.LINK_MESSAGE_BYTES if status.kind == Handover.kind else _DATA_BYTES
        if status.data and (flaw := _flaw(status.data, most_bytes)):
            status = replace(status, state="ERROR", reason=f"The data that its host reports {flaw}.", data=None)
        is_long = status.reason and len(status.reason) > _SENTENCE
        yield replace(status, reason=str(status.reason)[:_SENTENCE]) if is_long else status


def _facts(facts: link.Facts) -> link.Facts:
    complaints: list[str] = []

    def kept(what: str, items: Sequence[T], most: int, fits: Callable[[T], bool] = lambda _: True) -> tuple[T, ...]:
        sound = tuple(filter(fits, items))[:most]
        if len(sound) < len(items):
            complaints.append(f"The server ignores {len(items) - len(sound)} of its {what}: too many, or too long.")
        return sound

    def names(what: str, items: Sequence[str]) -> tuple[str, ...]:
        return kept(what, items, _MOST_NAMES, lambda name: len(name) <= _NAME)

    def vetted(agent: link.AgentReport) -> link.AgentReport:
        try:
            msgspec.convert(extensions := agent.configurations.get("extensions", []), _Extensions)
            listed = {"extensions": extensions} if extensions else {}
            flaw = _flaw(agent.configurations, _CONFIGURATIONS_BYTES)
        except msgspec.ValidationError:
            listed, flaw = {}, "has `extensions` that are no list of names"
        if flaw:
            complaints.append(f"What its {agent.kind.agent_type} reports as `configurations` {flaw}, and is ignored.")
        return replace(agent, configurations=listed) if flaw else agent

    interfaces, room = [], _MOST_INTERFACES
    for each in kept("interfaces", facts.interfaces, _MOST_INTERFACES, lambda it: len(it.name) <= _NAME):
        addresses = kept("addresses", each.ip_addresses, room, lambda it: len(it) <= _ADDRESS)
        interfaces.append(link.HostInterface(each.name, addresses))
        room -= len(addresses)
    failures = kept("failures", facts.failures, _MOST_SENTENCES, lambda it: len(it.extension or "") <= _NAME)
    sound = replace(
        facts,
        interfaces=tuple(interfaces),
        agents=tuple(map(vetted, kept("agents", facts.agents, limits.AGENTS_PER_HOST))),
        physical_networks=names("physical networks", facts.physical_networks),
        dead_uplinks=names("dead uplinks", facts.dead_uplinks),
        failing_extensions=names("failing extensions", facts.failing_extensions),
        failures=tuple(replace(each, text=each.text[:_SENTENCE]) for each in failures),
    )
    problems = (*dict.fromkeys(complaints), *facts.problems)[:_MOST_SENTENCES]
    return replace(sound, problems=tuple(each[:_SENTENCE] for each in problems))


def _flaw(free: dict[str, Any], most_bytes: int) -> str | None:
    """Of a part whose shape is a role's or an extension's own."""
    level: list[Any] = [free]
    for _ in range(_DEPTH):
        members = (each.values() if isinstance(each, dict) else each for each in level)
        if not (level := [it for each in members for it in each if isinstance(it, dict | list)]):
            return f"is over {most_bytes // 2**10} KiB" if len(link.encode(free)) > most_bytes else None
    return f"is nested more than {_DEPTH} levels deep"
