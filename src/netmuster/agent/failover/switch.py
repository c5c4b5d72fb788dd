"""The few steps of a move that packets wait for. They come first in each cycle, for all ports at once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from netmuster.agent.failover import frames
from netmuster.agent.failover.herald import Frame, Herald
from netmuster.agent.linux.links import OPEN, SEALED, Link
from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.linux.programs import ProgramFailed, batch
from netmuster.agent.overlay.forwarding import repoint_commands
from netmuster.agent.overlay.plan import Segment, plan_segments
from netmuster.agent.step import WHOLE_HOST, Step
from netmuster.extensions.agent.machine import Attachment
from netmuster.model.link import Status
from netmuster.model.names import stem
from netmuster.model.state import WantedState
from netmuster.model.wanted import Port, Release

_TABLE = "bridge netmuster-claims"


@dataclass(frozen=True, slots=True)
class Duties:
    ports: Mapping[str, Attachment]  # The service ports, by the part of their ids that is in their devices' names.
    segments: Mapping[str, Segment]
    releases: Sequence[Release]


class Switch(Step[Duties]):
    noun = "service ports"
    consumes = (Port, Release)

    def __init__(self, machine: LinuxMachine) -> None:
        self._machine = machine
        self._herald = Herald()
        self._segments: Mapping[str, Segment] = {}
        self._announced: set[str] = set()

    def plan(self, wanted: WantedState) -> Mapping[str, Duties]:
        ports = {stem(id): Attachment.of(port, wanted) for id, port in wanted.all(Port).items() if port.work_id}
        return {WHOLE_HOST: Duties(ports, wanted.derived(plan_segments), list(wanted.all(Release).values()))}

    def is_intact(self, id: str, spec: Duties) -> bool:
        return self._machine.tables.are_intact()

    def statuses(self, spec: Duties) -> Iterator[Status]:
        return (Status(Release.kind, each.id, 0, "ACTIVE", data={"port_id": each.port_id}) for each in spec.releases)

    def ensure(self, id: str, spec: Duties) -> None:
        links = {it.name[3:]: it for it in self._machine.links.all.values() if _is_service_link(it)}
        serving = {key: each for key, each in spec.ports.items() if each.is_up}
        # Down before the tokens change, since that also opens the ports that a claim has closed.
        batch("ip", [f"link set dev {it.name} down" for key, it in links.items() if it.is_up and key not in serving])
        with suppress(ProgramFailed):  # Only a short cut: the network's own builder checks every entry afterwards.
            batch("bridge", list(repoint_commands(self._segments, spec.segments, self._machine.links.all)))
        self._segments = spec.segments
        self._machine.tables.keep({_TABLE: _rules([each.port for each in spec.ports.values()])})

        rising = {links[key].name: each.port for key, each in serving.items() if key in links and not links[key].is_up}
        # The bridge may have the MAC behind a tunnel or the uplink. This forgets it wherever it is.
        steps = ("fdb replace {} dev {} master static", "fdb del {} dev {} master")
        forget = [step.format(port.mac, name) for name, port in rising.items() for step in steps]
        batch("bridge", forget)
        batch("ip", [f"link set dev {name} up" for name in rising])
        self._speak([each for each in spec.ports.values() if not each.port.standby_for])
        with suppress(ProgramFailed):  # Again, in case the old owner was heard on the uplink before its claim.
            batch("bridge", forget)

    def _speak(self, owned: Sequence[Attachment]) -> None:
        def on_bridge(attachment: Attachment, sent: Iterable[bytes]) -> list[Frame]:
            return [(self._machine.bridges.name(attachment.network), frame) for frame in sent]

        new = [each for each in owned if each.port.claims and each.port.token not in self._announced]
        self._announced = {each.port.token for each in owned}
        self._herald.claims = [frame for each in owned for frame in on_bridge(each, frames.claims(each.port))]
        self._herald.send(frame for each in new for frame in on_bridge(each, frames.claims(each.port)))
        self._herald.announce(
            [it for each in new if each.is_up for it in on_bridge(each, frames.announcements(each.port))]
        )


def _is_service_link(link: Link) -> bool:
    return link.is_ours and link.kind == "veth" and link.name[2:3] == "h" and link.master is not None


def _rules(ports: Sequence[Port]) -> str | None:
    """With these the kernel obeys a claim by itself, whether or not an agent is running."""
    tokens = ", ".join(sorted(f"{port.mac} . 0x{port.token}" for port in ports if port.token))
    if not tokens:
        return None
    groups = f"{{ {SEALED}, {OPEN} }}"
    return f"""
        set tokens {{ typeof ether saddr . @nh,0,128; elements = {{ {tokens} }} }}
        set fenced {{ type ether_addr; flags dynamic; size 65535; }}
        chain prerouting {{
            type filter hook prerouting priority filter - 20;
            ether type {frames.CLAIM_TYPE} ether saddr . @nh,0,128 @tokens add @fenced {{ ether saddr }}
            ether saddr @fenced iifgroup {groups} meta iifkind "veth" drop
        }}
        chain postrouting {{
            type filter hook postrouting priority filter - 20;
            ether daddr @fenced oifgroup {groups} meta oifkind "veth" drop
        }}"""
