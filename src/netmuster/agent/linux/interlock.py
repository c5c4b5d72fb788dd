"""Raises and lowers ports' devices for builders, whose specs may have gone out of date while they worked."""

import threading
from collections.abc import Mapping

from netmuster.agent.linux import link_flags
from netmuster.extensions.agent.machine import Attachment
from netmuster.model.names import stem


class Interlock:
    """By a system call and not by `ip`, so that nothing which holds the lock can hang."""

    def __init__(self) -> None:
        self._latest: Mapping[str, Attachment] = {}
        self._lock = threading.Lock()

    def set_latest(self, latest: Mapping[str, Attachment]) -> None:
        """By stem. Once this returns, no builder raises a port that is not up among these, or lowers one that is."""
        with self._lock:
            self._latest = latest

    def settle(self, device: str, attachment: Attachment) -> None:
        """The last step in setting up the host's end of a port."""
        with self._lock:
            latest = self._latest.get(stem(attachment.port.id))
            if latest is None or not latest.is_up:
                link_flags.set_state(device, is_up=False)
            elif attachment.is_up:
                link_flags.set_state(device, is_up=True)
