"""The agent's hold on a `SharedDaemon`. It makes the sockets, so that the process needs no privilege."""

import shutil
import socket
import sys
import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from netmuster.agent.linux import netns, programs, shared_process
from netmuster.agent.linux.daemons import PidFileDaemon
from netmuster.agent.linux.pulse import Pulse
from netmuster.extensions.agent.machine import Question
from netmuster.extensions.agent.shared_daemon import Listener
from netmuster.model.errors import NetmusterError

_ANSWER_SECONDS = 4
_IP_FREEBIND = 15


class LinuxSharedDaemon:
    def __init__(self, folder: Path, module: str, is_rootless: Callable[[], bool]) -> None:
        self._folder, self._module, self._is_rootless = folder, module, is_rootless
        self._process = PidFileDaemon(folder / shared_process.PID_FILE)
        self._control = folder / shared_process.CONTROL
        self._pulse: Pulse | None = None
        self._lock = threading.Lock()
        self._tags: dict[str, str] | None = None  # By key, which sockets the process has. None until it has been asked.

    def held(self) -> Collection[str]:
        return list(self._known())

    def holds(self, key: str, listeners: Sequence[Listener] = ()) -> bool:
        return self._known().get(key) == _tag(_present(listeners))

    def keep(self, key: str, value: object, listeners: Sequence[Listener] = ()) -> None:
        self._known()
        with self._lock, ExitStack() as opened:
            if self._process.pid is None:
                self._start()
            tags, tag = self._known(), _tag(present := _present(listeners))
            sockets = [] if tags.get(key) == tag else [opened.enter_context(_open(each)) for each in present]
            self._ask({"put": key, "value": value, "tag": tag}, sockets)
            tags[key] = tag

    def drop(self, keys: Collection[str]) -> None:
        self._known()
        with self._lock:
            if self._known().keys() - keys:
                self._ask({"drop": list(keys)})
                self._tags = {key: tag for key, tag in self._known().items() if key not in keys}
            else:
                self._end()

    def check(self) -> None:
        if self._tags and self._lock.acquire(blocking=False):
            try:
                if (pid := self._process.pid) and not (self._pulse and self._pulse.pid == pid):
                    self._pulse = Pulse(pid, None, Question(self._control, b"{}\n"))
                if not (pid and self._pulse) or self._pulse.take().needs_start:
                    self._end()
            finally:
                self._lock.release()

    def _known(self) -> dict[str, str]:
        if self._tags is None:
            with self._lock:
                self._adopt()
        return self._tags if self._tags is not None else {}

    def _adopt(self) -> None:
        """One that an earlier agent left goes on, unless its code has been replaced since."""
        if self._tags is None and self._process.pid:
            with suppress(NetmusterError):
                if (state := self._ask({"list": True}))["edition"] == self._edition():
                    self._tags = state["tags"]
        if self._tags is None:
            self._end()

    def _edition(self) -> str:
        spec = find_spec(self._module)
        assert spec
        return str(Path(str(spec.origin)).stat().st_mtime_ns)

    def _start(self) -> None:
        self._end()
        self._folder.mkdir(0o700, parents=True)
        user = () if self._is_rootless() else ("nobody",)
        arguments = self._module, f"{self._folder}/", self._edition(), *user
        programs.run(sys.executable, "-P", "-m", shared_process.__name__, *arguments)

    def _end(self) -> None:
        self._tags = {}
        self._process.kill()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _ask(self, request: object, sockets: Sequence[socket.socket] = ()) -> Any:
        try:
            with socket.socket(socket.AF_UNIX) as line:
                line.settimeout(_ANSWER_SECONDS)
                line.connect(str(self._control))
                socket.send_fds(line, [b" "], [each.fileno() for each in sockets])
                line.sendall(msgspec.json.encode(request) + b"\n")
                with line.makefile("rb") as answer:
                    return msgspec.json.decode(answer.read())
        except (OSError, msgspec.DecodeError) as error:
            self._end()
            raise NetmusterError(f"The {self._folder.name} process does not answer: {error}") from None


def _present(listeners: Sequence[Listener]) -> list[Listener]:
    return [each for each in listeners if netns.exists(each.namespace)]


def _tag(listeners: Sequence[Listener]) -> str:
    """A socket keeps its namespace, so no later one has the same inode."""
    return " ".join(
        f"{netns.path_of(it.namespace).stat().st_ino}/{it.protocol}/{it.address}:{it.port}" for it in listeners
    )


def _open(listener: Listener) -> socket.socket:
    with netns.inside(listener.namespace):
        opened = socket.socket(socket.AF_INET, socket.SOCK_STREAM if listener.protocol == "tcp" else socket.SOCK_DGRAM)
    try:
        opened.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        opened.setsockopt(socket.SOL_IP, _IP_FREEBIND, 1)
        opened.bind((listener.address, listener.port))
        if listener.protocol == "tcp":
            opened.listen(1024)
    except OSError:
        opened.close()
        raise
    return opened
