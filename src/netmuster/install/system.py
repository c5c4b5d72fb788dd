"""netmuster's files on a machine, and its units there."""

import os
import re
import sysconfig
from collections.abc import Callable, Iterator
from importlib.resources import files
from pathlib import Path
from typing import TypeVar

from netmuster.agent.linux.programs import run
from netmuster.client.waiting import TimedOut, wait_for
from netmuster.model.errors import NetmusterError
from netmuster.model.files import write_private

T = TypeVar("T")
# systemd reads both, and prefers a file in the second. So ours are replaced at will, and the operator's never.
OURS, OPERATORS = Path("/usr/local/lib"), Path("/etc")
_COMMAND = Path("/usr/local/bin/netmuster")
_SHIPPED_PROGRAM = "/opt/netmuster/bin/netmuster"


def require_root_and_systemd() -> None:
    if os.geteuid() != 0:
        raise NetmusterError("Only root can install. Nothing was changed.")
    if not Path("/run/systemd/system").is_dir():
        raise NetmusterError("This machine does not run systemd. Have its init run `netmuster serve` or `agent`.")


def read(path: Path) -> str:
    """`write` gives back every byte, whatever the encoding of its comments."""
    return path.read_text("utf-8", "surrogateescape")


def write(path: Path, text: str, mode: int = 0o644) -> None:
    for folder in reversed(path.parents):
        if not folder.exists():
            folder.mkdir()
            folder.chmod(0o755)  # Whatever the umask is.
    write_private(path, text.encode("utf-8", "surrogateescape"))
    path.chmod(mode)


def shipped(name: str, program: Path) -> str:
    if not re.fullmatch(r"[\w./+-]+", str(program)):
        raise NetmusterError(f"A unit cannot name {program}. Install netmuster at a plain path, as /opt/netmuster is.")
    return files(__package__).joinpath("files", name).read_text().replace(_SHIPPED_PROGRAM, str(program))


def put_in_place(*places: str) -> Iterator[str]:
    """Shipped files, each given with its folder, and the command. Yields what the operator should know."""
    program = Path(sysconfig.get_path("scripts"), "netmuster")
    for place in places:
        write(OURS / place, text := shipped(Path(place).name, program))
        if (own := OPERATORS / place).exists() and own.read_bytes() != text.encode():
            yield f"{own} is used in place of this release's {OURS / place}. Delete it, unless you changed it."
    if not os.path.lexists(_COMMAND):
        _COMMAND.symlink_to(program)


def stop(unit: str) -> None:
    run("systemctl", "daemon-reload")
    run("systemctl", "stop", unit)


def start(unit: str, works: Callable[[int], T | None], goal: str, timeout: float) -> T:
    """Now and at each boot. `works` is asked with the id of the new process, until it gives an answer."""
    run("systemctl", "enable", unit)
    run("systemctl", "reset-failed", unit)  # Or earlier failures would count against this start.
    run("systemctl", "start", unit)
    pid = int(run("systemctl", "show", "--value", "--property=MainPID", unit))

    def answer() -> T | None:
        if not Path(f"/proc/{pid}/exe").exists():  # The id is 0 if it has ended already.
            raise NetmusterError(f"{unit} has stopped. {_last_words(unit)}")
        return works(pid)

    try:
        return wait_for(answer, f"{unit} to {goal}", timeout)
    except TimedOut as error:
        raise NetmusterError(f"{error} It goes on trying. {_last_words(unit)}") from None


def _last_words(unit: str) -> str:
    return "Its log ends:\n" + run("journalctl", "--boot", "--output=cat", "--lines=8", "--unit", unit).rstrip()
