"""Programs that outlive the agent, and that it finds again by their pid files."""

import os
import select
import signal
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from netmuster.model.errors import NetmusterError

_EXIT_SECONDS = 2


@dataclass(frozen=True, slots=True)
class PidFileDaemon:
    pid_file: Path

    @property
    def pid(self) -> int | None:
        with suppress(OSError, ValueError):
            pid = int(self.pid_file.read_text())
            if _runs_from(pid, self.pid_file.parent):
                return pid
        return None

    def signal(self, signal: signal.Signals) -> None:
        if pid := self.pid:
            with suppress(ProcessLookupError):
                os.kill(pid, signal)

    def stop(self) -> None:
        if pid := self.pid:
            _end(pid, signal.SIGTERM, signal.SIGKILL)

    def kill(self) -> None:
        if (pid := self.pid) and not _end(pid, signal.SIGKILL):
            raise NetmusterError(f"{self.pid_file.stem} does not answer, and its process {pid} cannot be killed.")


def stop_all(folder: Path) -> None:
    for pid_file in folder.glob("*.pid"):
        PidFileDaemon(pid_file).stop()


def _runs_from(pid: int, folder: Path) -> bool:
    # The id may since have gone to another program, which we must never signal.
    return bytes(folder) + b"/" in Path(f"/proc/{pid}/cmdline").read_bytes()


def _end(pid: int, *requests: signal.Signals) -> bool:
    with suppress(ProcessLookupError), os.fdopen(os.pidfd_open(pid), "rb") as process:
        for request in requests:
            signal.pidfd_send_signal(process.fileno(), request)
            signal.pidfd_send_signal(process.fileno(), signal.SIGCONT)  # One that is stopped would not hear it.
            exited = select.poll()
            exited.register(process, select.POLLIN)
            if exited.poll(_EXIT_SECONDS * 1000):
                return True
        return False
    return True
