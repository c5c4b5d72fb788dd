"""Finds out which tunnel protocols work on this host, and puts that in words for its peers."""

from collections.abc import Mapping

from netmuster.agent.linux import drivers
from netmuster.agent.overlay.conversion import Conversion
from netmuster.agent.overlay.plan import Segment
from netmuster.extensions.agent.step import Step
from netmuster.model.state import WantedState
from netmuster.model.wanted import Member, TunnelProtocol, Tunnels, TunnelZone


class Protocols(Step[TunnelProtocol]):
    """Only those that are called for are tried: GRE's driver, once loaded, leaves devices in every namespace."""

    noun = "tunnel protocol"
    consumes = (TunnelZone, Member, Tunnels)

    def __init__(self) -> None:
        self.missing: set[TunnelProtocol] = set()  # From the kernel.
        self.unbuilt: set[str] = set()  # Networks that lack some of their tunnels.
        self._conversion: Conversion | None = None

    def plan(self, wanted: WantedState) -> Mapping[str, TunnelProtocol]:
        self._conversion = conversion = Conversion.of(wanted)
        return {each: each for each in conversion.protocols_with(wanted.all(Member))} if conversion else {}

    def ensure(self, id: str, spec: TunnelProtocol) -> None:
        try:
            drivers.require(spec)
        except Exception:
            self.missing.add(spec)
            raise
        self.missing.discard(spec)

    def report(self, segments: Mapping[str, Segment]) -> Tunnels | None:
        """To be called once `segments` have been built."""
        if (conversion := self._conversion) is None:
            return None
        choices = [conversion.goal, conversion.fallback]
        if conversion.own.ready and not self.unbuilt.isdisjoint(segments):
            choices.insert(0, conversion.own.ready)  # Its peers must not move to tunnels that it may not have.
        ready = next((each for each in choices if each not in self.missing), None)
        in_use = {each for segment in segments.values() for each in segment.sends.values()} - self.missing
        return Tunnels(conversion.host_id, ready, tuple(sorted(in_use | {ready} if ready else in_use)))
