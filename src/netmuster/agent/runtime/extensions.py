"""The host's extension managers, and what their progress means for its ports, statuses and problems."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from netmuster.agent.runtime import gate
from netmuster.agent.runtime.stage import Stage
from netmuster.extensions.agent.manager import AgentExtensionManager, L2AgentExtensionManager
from netmuster.extensions.agent.role import PortGuard, Role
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
        self._guards = [(stage, stage.builder) for stage in stages if isinstance(stage.builder, PortGuard)]
        roles = (stage.builder for stage in stages if isinstance(stage.builder, Role))
        self._ungated = {name for role in roles for name in role.built_in_extensions}
        self._ungated.update(guard.requirement for _, guard in self._guards)
        self._barred: dict[Stage, Mapping[str, str]] = {}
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
        holds, cleared = self._review(wanted, of_guests=True)
        service_holds, service_cleared = self._review(wanted, of_guests=False)
        holds, cleared = holds | service_holds, cleared | service_cleared
        if cleared != self._cleared:
            replace_whole(self._record, msgspec.json.encode(cleared))
            self._cleared = cleared
        for stage, guard in self._guards:
            with stage.containing("judged"):
                self._barred[stage] = guard.barred(wanted)
        return holds | {id: Hold(why, is_failure=True) for each in self._barred.values() for id, why in each.items()}

    def _review(self, wanted: WantedState, of_guests: bool) -> tuple[dict[str, Hold], set[gate.Clearance]]:
        """An add-on may give its L2 and its L3 extension one name, so each kind of port is judged by its own."""
        states: dict[str, gate.ExtensionState] = {}
        ports = [port for port in wanted.derived(self._requiring) if (port.work_id is None) == of_guests]
        managers = (it for it in self.managers if ports and isinstance(it, L2AgentExtensionManager) == of_guests)
        for manager in managers:
            # A guest's port is a subject itself, and a service port is part of its work's.
            subjects = filter(None, map(manager.view.subjects.get, {port.work_id or port.id for port in ports}))
            offered = {id: names for each in subjects for id, names in each.requirements.items()}
            for name, each in self._progress[manager].items():
                states[name] = gate.ExtensionState(each, offered, self._unread_by_port(wanted, manager.consumed[name]))
        return gate.review(ports, states, self._cleared)

    def requiring(self, name: str, wanted: WantedState) -> Iterator[Port]:
        return (port for port in wanted.derived(self._requiring) if name in port.requires)

    def shut_again(self, name: str) -> None:
        """The ports that require it are then shut until it has succeeded for them in this run."""
        self._cleared = {each for each in self._cleared if each[1] != name}
        replace_whole(self._record, msgspec.json.encode(self._cleared))

    def has_settled(self, manager: AgentExtensionManager, name: str, work_id: str, wanted: WantedState) -> bool:
        """Whether it has done all that it was given for that work, or with no `work_id` for anything."""
        progress, kinds = self._progress[manager][name], {type.kind for type in manager.consumed[name]}
        if progress.waiting or progress.stall or any(each.kind in kinds for each in self._unread.values()):
            return False
        failing = {_work_of(id, wanted, manager, name) for _, id in progress.failures}
        return failing.isdisjoint(("", work_id)) and (not work_id or work_id in manager.view.subjects)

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
        for name in sorted({name for port in wanted.derived(self._requiring) for name in port.requires} - loaded):
            yield f"extension {name}: it is not loaded, so the ports that need it are shut."

    def failures(self, wanted: WantedState) -> Iterator[Failure]:
        for manager, progress in self._progress.items():
            for name, each in progress.items():
                reasons = {each.stall: ""} if each.stall else {}
                for (_, id), reason in each.failures.items():
                    reasons.setdefault(reason, _work_of(id, wanted, manager, name))
                yield from (Failure(id, f"extension {name}: {reason}", name) for reason, id in reasons.items())

    def _requiring(self, wanted: WantedState) -> list[Port]:
        """The ports that require extensions, without what guards and roles see to before a port is raised."""
        ungated, ports = self._ungated, wanted.all(Port).values()
        return [
            msgspec.structs.replace(port, requires=tuple(name for name in port.requires if name not in ungated))
            for port in ports
            if not ungated.issuperset(port.requires)
        ]

    def _unread_by_port(self, wanted: WantedState, types: Collection[type[Value]]) -> dict[str, str]:
        """One that is understood again counts until it has been fed, or its ports would open ahead of its handler."""
        kinds = {type.kind for type in types}
        unread = [each for each in {**self._unread, **wanted.unread}.values() if each.kind in kinds]
        values = [value for type in types for value in wanted.all(type).values()] if unread else []
        return gate.bearing_on(wanted.all(Port).values(), unread, values)


def _work_of(id: str, wanted: WantedState, manager: AgentExtensionManager, extension: str) -> str:
    """The one router, pool or network's DHCP that an extension's job is for, if there is one."""
    if port := wanted.all(Port).get(id):
        return port.work_id or ""
    work = wanted.derived(_work_ids)
    values = filter(None, (wanted.all(type).get(id) for type in manager.consumed[extension]))
    named = work & set[str]().union(manager.withdrawn.get((extension, id), ()), *map(names_in, values))
    return id if id in work else named.pop() if len(named) == 1 else ""


def _work_ids(wanted: WantedState) -> set[str]:
    return {port.work_id for port in wanted.service_ports() if port.work_id}
