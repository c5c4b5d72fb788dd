"""State folders: files that a crash cannot leave half written, and one process to a folder."""

import fcntl
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from netmuster.model.errors import NetmusterError


def replace_whole(path: Path, content: bytes) -> None:
    """For what need not outlive a reboot. Anyone may read it, as daemons do after they have given up root."""
    draft = _draft_of(path)
    draft.write_bytes(content)
    draft.chmod(0o644)
    draft.replace(path)


def write_private(path: Path, content: bytes) -> None:
    """Replace `path` durably, readable by its owner alone."""
    draft = _draft_of(path)
    draft.unlink(missing_ok=True)  # One that a crash has left may be another user's.
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)  # Or a loss of power could bring the earlier file back.
    finally:
        os.close(folder)


def keep_copy(path: Path, occasion: str) -> Path | None:
    """Of a file that is about to be replaced, as NAME.before-OCCASION. Earlier copies stay."""
    if not path.exists():
        return None
    names = (path.with_suffix(f".before-{occasion}{f'-{n}' if n > 1 else ''}") for n in itertools.count(1))
    write_private(copy := next(name for name in names if not name.exists()), path.read_bytes())
    return copy


def _draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.new")


@contextmanager
def exclusive(folder: Path, user: str, mode: int = 0o700, file: str = "") -> Iterator[None]:
    """Create `folder` and hold it, or just one `file` in it, against any other `user`, such as "server"."""
    try:
        folder.mkdir(mode, parents=True, exist_ok=True)
    except FileExistsError:
        raise NetmusterError(f"{folder} is not a folder.") from None
    flags = os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW  # Root may be working in another user's folder.
    with os.fdopen(os.open(folder / f"{file or user}.lock", flags, 0o600), "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise NetmusterError(f"Another netmuster {user} is using {folder / file}. Stop it first.") from None
        yield


def this_machine() -> str:
    """The same for two processes that share a kernel and its network, and so fail together."""
    boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return f"{boot_id}/{Path('/proc/self/ns/net').stat().st_ino}"
