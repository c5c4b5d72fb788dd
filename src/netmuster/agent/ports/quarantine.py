"""What a host does about the values that it cannot use: it shuts their ports, and says so."""

from collections.abc import Iterator, Mapping

from netmuster.agent.linux.devices import Devices
from netmuster.agent.linux.programs import batch
from netmuster.extensions.agent.step import WHOLE_HOST, Step
from netmuster.model.link import Status
from netmuster.model.names import stem
from netmuster.model.state import WantedState
from netmuster.model.wanted import Port


class Quarantine(Step[frozenset[str]]):
    """A guest's device cannot be made again, so it is kept, with its link down. The switch sees to service ports."""

    noun = "shut ports"

    def __init__(self, devices: Devices) -> None:
        self._devices = devices

    def plan(self, wanted: WantedState) -> Mapping[str, frozenset[str]]:
        shut = shut_ports(wanted)
        return {WHOLE_HOST: shut} if shut else {}

    def ensure(self, id: str, spec: frozenset[str]) -> None:
        batch("ip", [f"link set dev {name} down" for name in self._open(spec)])

    def is_intact(self, id: str, spec: frozenset[str]) -> bool:
        return not self._open(spec)

    def _open(self, shut: frozenset[str]) -> list[str]:
        devices = filter(None, map(self._devices.by_port.get, shut))
        return [device.name for device in devices if device.is_ours and device.is_up]


def shut_ports(wanted: WantedState) -> frozenset[str]:
    """By the part of their ids that is in their devices' names."""
    return frozenset(stem(id) for kind, id in wanted.unusable if kind == Port.kind)


def statuses(wanted: WantedState) -> Iterator[Status]:
    for each in wanted.unusable.values():
        epoch = each.fields.get("epoch")
        if isinstance(epoch, int) and 0 <= epoch < 2**31:
            is_standby = each.kind == Port.kind and each.fields.get("standby_for")
            data = {"token": str(each.fields.get("token"))} if is_standby else None
            yield Status(wanted.reported_as(each.kind), each.id, int(epoch), "ERROR", each.reason, data)


def impaired_work(wanted: WantedState) -> dict[str, str]:
    """By id, why the work that this host serves has a port that is shut."""
    held = ((wanted.all(Port).get(id), hold) for id, hold in wanted.holds.items() if hold.is_failure)
    reasons = {port.work_id: hold.reason for port, hold in held if port and port.work_id and not port.standby_for}
    for each in wanted.unusable.values():
        if each.kind == Port.kind and each.fields.get("work_id") and not each.fields.get("standby_for"):
            reasons[str(each.fields["work_id"])] = each.reason
    return reasons
