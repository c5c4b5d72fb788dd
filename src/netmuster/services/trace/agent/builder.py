"""Does this host's part in each live trace."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from msgspec import to_builtins
from msgspec.structs import replace

from netmuster.extensions import HostBuilder, Machine, NetmusterError, Settings, Status, WantedState
from netmuster.services.trace.agent import sending
from netmuster.services.trace.agent.watch import Watch
from netmuster.services.trace.model import Lookout, Report


@dataclass(slots=True)
class _Part:
    epoch: int = 0
    watch: Watch | None = None
    report: Report = field(default_factory=Report)


class Lookouts(HostBuilder[Lookout]):
    noun = "live trace"
    consumes = (Lookout,)

    def __init__(self, machine: Machine, settings: Settings) -> None:
        super().__init__(machine, settings)
        self._parts: dict[str, _Part] = {}

    def plan(self, wanted: WantedState) -> Mapping[str, Lookout]:
        return wanted.all(Lookout)

    def found(self) -> Iterable[str]:
        return list(self._parts)

    def ensure(self, id: str, spec: Lookout) -> None:
        """What fails is the trace's news and not the host's problem, and no probe is sent twice."""
        part = self._parts.setdefault(id, _Part())
        if part.epoch == spec.epoch:
            return
        part.epoch = spec.epoch
        try:
            part.watch = part.watch or Watch(self.machine, spec)
            if spec.probe:
                part.report = Report(is_unanswered=not sending.send(self.machine, spec.probe, spec.token))
        except (NetmusterError, OSError) as error:
            part.report = Report(failure=str(error)[:1000])

    def remove(self, ids: Collection[str]) -> None:
        for watch in filter(None, (self._parts.pop(id).watch for id in ids)):
            watch.end()

    def observe(self, id: str, spec: Lookout) -> Iterable[Status]:
        part = self._parts[id]
        report = replace(part.report, sightings=tuple(sorted(part.watch.sightings if part.watch else ())))
        return (Status(Lookout.kind, id, spec.epoch, "ACTIVE", data=to_builtins(report)),)
