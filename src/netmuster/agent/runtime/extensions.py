"""The host's extension managers, and what their progress means for its ports, statuses and problems."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from netmuster.agent.runtime import gate
from netmuster.agent.runtime.stage import Stage
from netmuster.extensions.agent.manager import AgentExtensionManager
from netmuster.extensions.agent.runner import Progress
from netmuster.model.files import replace_whole
from netmuster.model.link import Failure, Key, Status
from netmuster.model.reading import Unusable, names_in
from netmuster.model.state import Hold, WantedState
from netmuster.model.wanted import Port, Value


class Extensions:
    def __init__(self, stages: Sequence[Stage], record: Path) -> None:
        """`record` lasts until a reboot, so that restarting the agent shuts no port."""
        self._stages = [(stage, stage.extensions) for stage in stages if stage.extensions]
        self.managers = [manager for _, manager in self._stages]
        self._record = record
        self._cleared: set[gate.Clearance] = set()
        self._progress: dict[AgentExtensionManager, Mapping[str, Progress]] = {}
        self._unread: Mapping[Key, Unusable] = {}  # When the extensions were last fed.
        with suppress(FileNotFoundError):
            self._cleared = msgspec.json.decode(record.read_bytes(), type=set[gate.Clearance])

    def feed(self, wanted: WantedState) -> None:
        self._unread = dict(wanted.unread)
        for stage, manager in self._stages:
            manager.update(wanted, stage.subjects)

    def holds(self, wanted: WantedState) -> dict[str, Hold]:
        """Also takes the look at the extensions that the rest of this class then speaks from."""
        self._progress = {manager: manager.progress() for manager in self.managers}
        states: dict[str, gate.ExtensionState] = {}
        ports = wanted.derived(_requiring)
        for manager, progress in self._progress.items() if ports else ():
            # A guest's port is a subject itself, and a service port is part of its work's.
            subjects = filter(None, map(manager.view.subjects.get, {port.work_id or port.id for port in ports}))
            offered = {id: names for each in subjects for id, names in each.requirements.items()}
            for name, each in progress.items():
                states[name] = gate.ExtensionState(each, offered, self._unread_by_port(wanted, manager.consumed[name]))
        holds, cleared = gate.review(ports, states, self._cleared)
        if cleared != self._cleared:
            replace_whole(self._record, msgspec.json.encode(cleared))
            self._cleared = cleared
        return holds

    @property
    def are_busy(self) -> bool:
        return any(
            each.waiting and not each.stall for progress in self._progress.values() for each in progress.values()
        )

    def statuses(self, holds: Mapping[str, Hold]) -> Iterator[Status]:
        for manager, progress in self._progress.items():
            for status in manager.statuses(progress):
                hold = holds.get(status.id)
                if hold is None:
                    yield status
                elif hold.is_failure:
                    yield msgspec.structs.replace(status, state="ERROR", reason=hold.reason)

    def problems(self, wanted: WantedState) -> Iterator[str]:
        loaded = {name for manager in self.managers for name in manager.loaded}
        for name in sorted({name for port in wanted.derived(_requiring) for name in port.requires} - loaded):
            yield f"extension {name}: it is not loaded, so the ports that need it are shut."

    def failures(self, wanted: WantedState) -> Iterator[Failure]:
        for manager, progress in self._progress.items():
            for name, each in progress.items():
                reasons = {each.stall: ""} if each.stall else {}
                for (_, id), reason in each.failures.items():
                    reasons.setdefault(reason, _work_of(id, wanted, manager.consumed[name]))
                yield from (Failure(id, f"extension {name}: {reason}", name) for reason, id in reasons.items())

    def _unread_by_port(self, wanted: WantedState, types: Collection[type[Value]]) -> dict[str, str]:
        """One that is understood again counts until it has been fed, or its ports would open ahead of its handler."""
        kinds = {type.kind for type in types}
        unread = [each for each in {**self._unread, **wanted.unread}.values() if each.kind in kinds]
        values = [value for type in types for value in wanted.all(type).values()] if unread else []
        return gate.bearing_on(wanted.all(Port).values(), unread, values)


def _work_of(id: str, wanted: WantedState, types: Iterable[type[Value]]) -> str:
    """The one router, pool or network's DHCP that an extension's job is for, if there is one."""
    if port := wanted.all(Port).get(id):
        return port.work_id or ""
    work = wanted.derived(_work_ids)
    named = {name for type in types if (value := wanted.all(type).get(id)) for name in names_in(value)} & work
    return id if id in work else named.pop() if len(named) == 1 else ""


def _work_ids(wanted: WantedState) -> set[str]:
    return {port.work_id for port in wanted.service_ports() if port.work_id}


def _requiring(wanted: WantedState) -> list[Port]:
    return [port for port in wanted.all(Port).values() if port.requires]
