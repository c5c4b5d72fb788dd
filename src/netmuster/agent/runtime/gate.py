"""Keeps a port shut until the extensions that it requires have succeeded for it. No I/O."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from netmuster.extensions.agent.runner import Progress
from netmuster.model.reading import Unusable, names_in
from netmuster.model.state import Hold
from netmuster.model.wanted import Port, Value

Clearance = tuple[str, str]  # A port's id and an extension's name.


@dataclass(frozen=True, slots=True)
class ExtensionState:
    """How far one extension has got."""

    progress: Progress
    offered: Mapping[str, list[str]]  # By port, the extensions that it required when it was last offered to this one.
    unread: Mapping[str, str] = field(default_factory=dict)  # By port, why a value that bears on it was not applied.


def review(
    ports: Iterable[Port], states: Mapping[str, ExtensionState], cleared: set[Clearance]
) -> tuple[dict[str, Hold], set[Clearance]]:
    """A port that was cleared stays open while a later change is applied, and is shut again only if that fails."""
    holds, still_cleared = {}, set()
    for port in ports:
        for name in port.requires:
            if hold := _hold(port, name, states.get(name), (port.id, name) in cleared):
                holds[port.id] = hold
            else:
                still_cleared.add((port.id, name))
    return holds, still_cleared


def bearing_on(ports: Collection[Port], unread: Iterable[Unusable], values: Collection[Value]) -> dict[str, str]:
    """By port, the reason of a value that is about it. `values` are the others of the same extension.

    One that cannot be traced to any port, by its id, by what it names or by what names it, could be about them all.
    """
    reasons: dict[str, str] = {}
    for each in unread:
        users = {name for it in values if each.id in (names := names_in(it)) for name in (it.id, *names)}
        traces = (
            [port.id for port in ports if not ids.isdisjoint((port.id, port.work_id, port.network_id))]
            for ids in ({each.id}, names_in(each) | users)
        )
        reasons |= dict.fromkeys(next(filter(None, traces), [port.id for port in ports]), each.reason)
    return reasons


def _hold(port: Port, name: str, state: ExtensionState | None, was_cleared: bool) -> Hold | None:
    if state is None:
        return Hold(f"It is shut, as it needs the extension {name}, which this host has not loaded.", is_failure=True)
    if reason := state.unread.get(port.id):
        return Hold(f"It is shut, as it needs the extension {name}. {reason}", is_failure=True)
    progress, own = state.progress, (port.id, port.work_id)
    is_waiting = any(id in own for _, id in progress.waiting)
    failure = next((reason for (_, id), reason in progress.failures.items() if id in own), None)
    if failure := failure or (progress.stall if is_waiting else None):
        return Hold(f"It is shut, as it needs the extension {name}, whose {failure}", is_failure=True)
    if not was_cleared and (is_waiting or name not in state.offered.get(port.id, ())):
        return Hold(f"It is shut until the extension {name} has been applied to it.", is_failure=False)
    return None
