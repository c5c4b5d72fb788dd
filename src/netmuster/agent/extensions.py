"""The host's extension managers, and what their progress means for its ports, statuses and problems."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from netmuster.agent import gate
from netmuster.agent.reconciler import Stage
from netmuster.extensions.agent.manager import AgentExtensionManager
from netmuster.extensions.agent.runner import Progress
from netmuster.model.files import replace_whole
from netmuster.model.link import Status
from netmuster.model.state import Hold, WantedState
from netmuster.model.wanted import Port


class Extensions:
    def __init__(self, stages: Sequence[Stage], record: Path) -> None:
        """`record` lasts until a reboot, so that restarting the agent shuts no port."""
        self._stages = [(stage, stage.extensions) for stage in stages if stage.extensions]
        self.managers = [manager for _, manager in self._stages]
        self._record = record
        self._cleared: set[gate.Clearance] = set()
        self._progress: dict[AgentExtensionManager, Mapping[str, Progress]] = {}
        with suppress(FileNotFoundError):
            self._cleared = msgspec.json.decode(record.read_bytes(), type=set[gate.Clearance])

    def feed(self, wanted: WantedState) -> None:
        for stage, manager in self._stages:
            manager.update(wanted, stage.subjects())

    def holds(self, wanted: WantedState) -> dict[str, Hold]:
        """Also takes the look at the extensions that the rest of this class then speaks from."""
        self._progress = {manager: manager.progress() for manager in self.managers}
        standings: dict[str, gate.Standing] = {}
        for manager, progress in self._progress.items():
            offered = {id: names for each in manager.view.subjects.values() for id, names in each.requirements.items()}
            standings |= {name: gate.Standing(each, offered) for name, each in progress.items()}
        holds, cleared = gate.review(wanted.all(Port).values(), standings, self._cleared)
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

    @property
    def failing(self) -> tuple[str, ...]:
        everything = (each for progress in self._progress.values() for each in progress.items())
        return tuple(name for name, each in everything if each.stall or each.failures)

    def problems(self, wanted: WantedState) -> Iterator[str]:
        loaded = {name for manager in self.managers for name in manager.loaded}
        for name in sorted({name for port in wanted.all(Port).values() for name in port.requires} - loaded):
            yield f"extension {name}: it is not loaded, so the ports that need it are shut."
        for progress in self._progress.values():
            for name, each in progress.items():
                reasons = dict.fromkeys(filter(None, [each.stall, *each.failures.values()]))
                yield from (f"extension {name}: {reason}" for reason in reasons)
