"""The ports of this host, as its devices' names have them. No I/O."""

from collections.abc import Mapping

from netmuster.extensions.agent.machine import Attachment
from netmuster.model.names import stem
from netmuster.model.state import WantedState
from netmuster.model.wanted import Port


def by_stem(wanted: WantedState) -> Mapping[str, Attachment]:
    """For `wanted.derived`. By the first 11 characters of their ids, as that is all that a device's name holds."""
    return dict(wanted.each(Port, _keyed).values())


def _keyed(port: Port, wanted: WantedState) -> tuple[str, Attachment]:
    return stem(port.id), Attachment.of(port, wanted)
