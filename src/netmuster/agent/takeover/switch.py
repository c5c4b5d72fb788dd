"""The few steps of a move that packets wait for. They come first in each cycle, for all ports at once."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from netmuster.agent.linux import frames, guest_devices
from netmuster.agent.linux.devices import Device
from netmuster.agent.linux.frame_sender import Frame, FrameSender
from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.linux.namespace import outer_name
from netmuster.agent.linux.programs import ProgramFailed, batch
from netmuster.agent.overlay.forwarding import repoint_commands
from netmuster.agent.overlay.plan import Segment, plan_segments
from netmuster.agent.ports import attachments
from netmuster.agent.takeover import fence
from netmuster.extensions.agent.machine import Attachment
from netmuster.extensions.agent.role import Role
from netmuster.extensions.agent.step import WHOLE_HOST, Step
from netmuster.model.names import stem
from netmuster.model.state import WantedState
from netmuster.model.wanted import Generation, Port

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Duties:
    ports: Mapping[str, Attachment]  # The service ports, by the part of their ids that is in their devices' names.
    everyone: Mapping[str, Attachment]  # Likewise, all ports, guests' too.
    addresses: Mapping[str, Sequence[str]]  # Likewise, all that each answers for.
    segments: Mapping[str, Segment]
    generation: str
    ended_generations: Sequence[str]


class Switch(Step[Duties]):
    noun = "service ports"
    consumes = (Port, Generation)

    def __init__(self, machine: LinuxMachine, roles: Sequence[Role[Any]]) -> None:
        self._machine = machine
        self._roles = roles
        self._kinds = {owner: kind for role in roles for owner, kind in role.ports.items()}
        self._further: dict[Role[Any], Mapping[str, Sequence[str]]] = {}
        self._sender = FrameSender()
        self._segments: Mapping[str, Segment] = {}
        self._announced: set[str] = set()
        self._names: Mapping[str, str] = {}
        self._claiming: set[str] = set()
        self._seen: Mapping[str, Device] | None = None

    def plan(self, wanted: WantedState) -> Mapping[str, Duties]:
        assert wanted.revision
        self._machine.interlock.follow(everyone := wanted.derived(attachments.by_stem))
        ports = {stem(port.id): everyone[stem(port.id)] for port in wanted.service_ports()}
        further = self._further_addresses(wanted)

        def addresses_of(port: Port) -> list[str]:
            return [*(ip.ip_address for ip in port.fixed_ips), *further.get(port.id, ())]

        generation = wanted.revision.generation
        ended = sorted(wanted.all(Generation).keys() - {generation})
        addresses = {key: addresses_of(it.port) for key, it in everyone.items()}
        return {WHOLE_HOST: Duties(ports, everyone, addresses, wanted.derived(plan_segments), generation, ended)}

    def is_intact(self, id: str, spec: Duties) -> bool:
        if self._seen is not self._machine.devices.all:
            if self._names != self._name_devices(spec) or self._claiming != self._able_to_claim(spec):
                return False
            self._seen = self._machine.devices.all
        return self._machine.tables.are_intact()

    def ensure(self, id: str, spec: Duties) -> None:
        self._machine.devices.refresh()  # A builder may have raised a port just before the interlock heard of its loss.
        devices = self._service_devices()
        serving = {key: each for key, each in spec.ports.items() if each.is_up}
        # Down before the tokens change, since that also opens the ports that a claim has closed.
        batch("ip", [f"link set dev {it.name} down" for key, it in devices.items() if it.is_up and key not in serving])
        with suppress(ProgramFailed):  # Only a short cut: the network's own builder checks every entry afterwards.
            batch("bridge", list(repoint_commands(self._segments, spec.segments, self._machine.devices.all)))
        self._segments, self._names = spec.segments, self._name_devices(spec)
        tokens = {device: _tokens(spec, key) for key, device in self._names.items()}
        self._machine.tables.keep({fence.TABLE: fence.rules(tokens)})
        rising = {
            devices[key].name: each.port for key, each in serving.items() if key in devices and not devices[key].is_up
        }
        # The bridge may have the MAC behind a tunnel or the uplink. This forgets it wherever it is.
        steps = ("fdb replace {} dev {} master static", "fdb del {} dev {} master")
        forget = [step.format(port.mac, name) for name, port in rising.items() for step in steps]
        batch("bridge", forget)
        batch("ip", [f"link set dev {name} up" for name in rising])
        self._speak([each for each in spec.ports.values() if not each.port.standby_for])
        self._claim_addresses(spec, self._able_to_claim(spec))
        with suppress(ProgramFailed):  # Again, in case the old owner was heard on the uplink before its claim.
            batch("bridge", forget)

    def _further_addresses(self, wanted: WantedState) -> dict[str, Sequence[str]]:
        for role in self._roles:
            try:
                self._further[role] = dict(role.further_addresses(wanted))
            except Exception:  # Its last answer stands, since every role's ports wait for this plan.
                log.exception("The further addresses of no %s can be planned.", role.noun)
        return {id: addresses for each in self._further.values() for id, addresses in each.items()}

    def _service_devices(self) -> dict[str, Device]:
        return {
            device.name[3:]: device for device in self._machine.devices.others.values() if _is_service_device(device)
        }

    def _name_devices(self, spec: Duties) -> dict[str, str]:
        plugged = ((guest_devices.short_id(device), device) for device in self._machine.devices.all.values())
        built = {
            key: device.name
            for key, device in (*plugged, *self._service_devices().items())
            if key and key in spec.everyone
        }
        # So that a device's tokens are in place before it is. Where a role has not said, they follow in the next cycle.
        kinds = ((key, self._kinds.get(each.port.device_owner)) for key, each in spec.ports.items())
        return {key: outer_name(kind.prefix, key) for key, kind in kinds if kind} | built

    def _able_to_claim(self, spec: Duties) -> set[str]:
        """Only once a port is built is there a bridge to send its claims on."""
        if not spec.ended_generations:
            return set()
        bridged = (device for device in self._machine.devices.all.values() if device.is_ours and device.master)
        built = {guest_devices.short_id(device) or device.name[3:] for device in bridged}
        return {key for key in built & spec.everyone.keys() if spec.everyone[key].is_up}

    def _speak(self, owned: Sequence[Attachment]) -> None:
        new = [each for each in owned if each.port.claims and each.port.token not in self._announced]
        self._announced = {each.port.token for each in owned}
        self._sender.claims = [frame for each in owned for frame in self._claims(each, each.port.claims)]
        self._sender.send(frame for each in new for frame in self._claims(each, each.port.claims))
        self._sender.announce([frame for each in new if each.is_up for frame in self._announcements(each)])

    def _announcements(self, attachment: Attachment) -> list[Frame]:
        kind = self._kinds.get(attachment.port.device_owner)
        return self._on_bridge(attachment, frames.announcements(attachment.port, bool(kind and kind.is_router)))

    def _claim_addresses(self, spec: Duties, keys: set[str]) -> None:
        """From any host that still serves what an earlier generation of the database told it."""
        claims = [
            frame
            for key in sorted(keys)
            for generation in spec.ended_generations
            for frame in self._claims(spec.everyone[key], _address_tokens(spec, key, generation))
        ]
        self._sender.announce(list(set(claims).difference(self._sender.reminders)))
        self._sender.reminders, self._claiming = claims, keys

    def _claims(self, attachment: Attachment, tokens: Iterable[str]) -> list[Frame]:
        return self._on_bridge(attachment, frames.claims(attachment.port, tokens))

    def _on_bridge(self, attachment: Attachment, sent: Iterable[bytes]) -> list[Frame]:
        return [(self._machine.bridges.name(attachment.network), frame) for frame in sent]


def _is_service_device(device: Device) -> bool:
    return device.is_ours and device.kind == "veth" and device.name[2:3] == "h" and device.master is not None


def _tokens(spec: Duties, key: str) -> set[str]:
    return set(filter(None, (spec.everyone[key].port.token, *_address_tokens(spec, key, spec.generation))))


def _address_tokens(spec: Duties, key: str, generation: str) -> list[str]:
    return [fence.address_token(generation, spec.everyone[key].network, address) for address in spec.addresses[key]]
