"""nftables tables that nobody can flush.

The kernel gives such a table to the socket that made it, and removes it when that closes. So each is made by an `nft`
that stays, and outlives the agent as a daemon does.
"""

import os
import subprocess
import time
from pathlib import Path

from netmuster.agent.linux import nft_kernel, programs
from netmuster.agent.linux.daemons import PidFileDaemon
from netmuster.model.errors import NetmusterError
from netmuster.model.files import replace_whole

_LOADING_SECONDS = 4


class LockedTables:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._children: dict[str, subprocess.Popen[bytes]] = {}

    def is_held(self, name: str) -> bool:
        return self._holder(name).pid is not None

    def keep(self, name: str, body: str | None) -> None:
        holder = self._holder(name)
        record, script = holder.pid_file.with_suffix(".nft"), f"table {name} {{ flags owner; {body} }}\n".encode()
        if body is not None and holder.pid and record.exists() and record.read_bytes() == script:
            return
        record.unlink(missing_ok=True)
        holder.stop()
        holder.pid_file.unlink(missing_ok=True)
        if child := self._children.pop(name, None):
            child.kill()
            child.wait()
        if body is not None:
            self._start(name, script)
            replace_whole(record, script)

    def _start(self, name: str, script: bytes) -> None:
        # The holder answers nothing, so a fault must show here. A saved ruleset may have brought a copy of the table.
        programs.run("nft", "--file", "-", input=f"table {name}\ndelete table {name}\n{script.decode()}")
        reading, writing = os.pipe()
        with os.fdopen(reading, "rb") as commands, os.fdopen(writing, "wb", buffering=0) as pipe:
            child = self._children[name] = subprocess.Popen(
                # The folder is how the process is known again. It has both ends of its input, which so never ends.
                [programs.locate("nft"), "--interactive", "--includepath", f"{self._folder}/"],
                stdin=commands,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[writing],
                start_new_session=True,
            )
            replace_whole(self._holder(name).pid_file, str(child.pid).encode())
            pipe.write(script)
        deadline = time.monotonic() + _LOADING_SECONDS
        while not nft_kernel.exists(name):
            if time.monotonic() > deadline:
                raise NetmusterError(f"nft has not locked the table {name} after {_LOADING_SECONDS} s.")
            time.sleep(0.002)

    def _holder(self, name: str) -> PidFileDaemon:
        return PidFileDaemon(self._folder / f"{name.replace(' ', '-')}.pid")
