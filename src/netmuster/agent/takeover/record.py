"""Keeps this host's takeovers for the agent's next run, which must still tell the server of them."""

import logging
from pathlib import Path

import msgspec

from netmuster.model.files import replace_whole
from netmuster.model.link import Taken

log = logging.getLogger(__name__)


class TakeoverRecord:
    def __init__(self, path: Path) -> None:
        """`path` must not outlive a reboot, since the ports do not."""
        self._path = path
        self.taken = msgspec.json.decode(path.read_bytes(), type=tuple[Taken, ...]) if path.exists() else ()

    def keep(self, taken: tuple[Taken, ...]) -> None:
        if taken == self.taken:
            return
        self.taken = taken
        try:
            if taken:
                replace_whole(self._path, msgspec.json.encode(taken))
            else:
                self._path.unlink(missing_ok=True)
        except OSError as error:
            log.warning("Cannot record the takeover, which a restart of the agent would now undo: %s", error)
