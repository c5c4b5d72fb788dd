"""A machine is a set of namespaces held by its own process 1. Killing that process is a power cut."""

import os
import select
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Self

import msgspec
import psutil

from netmuster.agent.linux.programs import SEARCH_PATH, locate
from netmuster.model.errors import NetmusterError

# Until it mounts its own /proc, a new process 1 can read there the id by which the real machine knows it.
_BOOT = "set -e; read -r pid _ < /proc/self/stat; {prepare}; echo $pid; exec 3<&0 >/dev/null 2>&1; {idle} & wait $!"
_PREPARE_MACHINE = (
    "mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t tmpfs -o mode=755 tmpfs /run; "
    # Where /etc/resolv.conf is a link into /run, guests need something there to mount theirs on.
    'f=$(readlink -m /etc/resolv.conf); case $f in /run/*) mkdir -p "${f%/*}"; : > "$f";; esac; '
    'printf %s "$0" > /proc/sys/kernel/hostname || true; ip link set dev lo up'
)


class Machine(msgspec.Struct, frozen=True):
    pid: int
    started: float  # With the id, tells this process from a later one that is given the same id.
    is_rootless: bool
    is_switch: bool = False

    @classmethod
    def start_switch(cls, lifeline: int | None) -> Self:
        """The namespaces that hold all the others. With a `lifeline`, they end when that pipe's other end closes."""
        is_rootless = os.geteuid() != 0
        command = [
            locate("unshare"),
            *(["--user", "--map-root-user"] if is_rootless else []),
            "--net",
            "--pid",
            "--fork",
        ]
        script = _BOOT.format(prepare=":", idle="sleep infinity" if lifeline is None else "cat <&3")
        pid = _boot([*command, "sh", "-c", script], lifeline)
        return cls(pid, _start_time(pid), is_rootless, is_switch=True)

    def start_machine(self, name: str) -> "Machine":
        script = _BOOT.format(prepare=_PREPARE_MACHINE, idle="sleep infinity")
        pid = _boot(
            self.command("unshare", "--net", "--mount", "--uts", "--pid", "--fork", "sh", "-c", script, name), None
        )
        return Machine(pid, _start_time(pid), self.is_rootless)

    @property
    def is_on(self) -> bool:
        try:
            return _start_time(self.pid) == self.started and psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE
        except (OSError, psutil.Error):
            return False

    def command(self, *command: str) -> list[str]:
        """The command line that runs `command` on this machine."""
        if not self.is_on:  # Its id may be another process's by now, whose namespaces are the real machine's.
            raise NetmusterError("That machine of the lab is not running.")
        user = ["--user", "--preserve-credentials"] if self.is_rootless else []
        own_files = [] if self.is_switch else ["--mount", "--uts", f"--wdns={Path.cwd()}"]
        return [locate("nsenter"), f"--target={self.pid}", *user, "--net", "--pid", *own_files, "--", *command]

    def run(self, *command: str, input: str = "") -> str:
        done = subprocess.run(self.command(*command), input=input, capture_output=True, text=True, env=environment())
        if done.returncode:
            raise NetmusterError(
                f"`{' '.join(command)}` failed in the lab: {done.stderr.strip() or done.stdout.strip()}"
            )
        return done.stdout

    def ip(self, *commands: str) -> None:
        self.run("ip", "-batch", "-", input="\n".join(commands))

    def spawn(self, command: Sequence[str], log: IO[bytes], pass_fds: Sequence[int] = ()) -> None:
        """Start a process that belongs to the machine, and outlives the caller."""
        subprocess.run(
            self.command("setsid", "--fork", *command),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=pass_fds,
            env=environment(),
            check=True,
        )

    def power_off(self) -> None:
        """Returns when every process on it is gone."""
        with suppress(ProcessLookupError), os.fdopen(os.pidfd_open(self.pid), "rb") as process:
            if self.is_on:
                signal.pidfd_send_signal(process.fileno(), signal.SIGKILL)
                select.select([process], [], [], 30)


def environment() -> dict[str, str]:
    return os.environ | {"PATH": SEARCH_PATH}


def _boot(command: Sequence[str], lifeline: int | None) -> int:
    # Through `setsid --fork`, so that no caller is left with a child to reap.
    with subprocess.Popen(
        [locate("setsid"), "--fork", *command],
        stdin=subprocess.DEVNULL if lifeline is None else lifeline,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=environment(),
    ) as process:
        assert process.stdout
        said = []
        for line in process.stdout:
            if line.strip().isdigit():
                return int(line)
            said.append(line.strip())
    raise NetmusterError(
        f"Cannot make namespaces: {' '.join(said)}. The lab needs root, or user namespaces to be allowed."
    )


def _start_time(pid: int) -> float:
    """In ticks since boot, which no change of the clock disturbs."""
    return float(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19])
