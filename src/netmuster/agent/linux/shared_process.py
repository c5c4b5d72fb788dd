"""The process of a `SharedDaemon`: `python -m THIS MODULE FOLDER/ EDITION [USER]`. It returns once it listens.

The agent sends it one line of JSON on each connection. It uses only the standard library, and so stays small.
"""

import asyncio
import json
import logging
import os
import pwd
import resource
import socket
import sys
import syslog
from contextlib import suppress
from importlib import import_module
from typing import Any

CONTROL, PID_FILE = "control.sock", "daemon.pid"
_MOST_SOCKETS = 64  # Of one key.
_REQUEST_SECONDS = 2


class _Keeper:
    def __init__(self, server: Any, edition: str) -> None:
        self._server, self._edition = server, edition
        self._tags: dict[str, str] = {}
        self._tasks: dict[str, list[asyncio.Task[None]]] = {}

    async def run(self, control: socket.socket) -> None:
        while True:
            line, _ = await asyncio.get_running_loop().sock_accept(control)
            with line, suppress(OSError, json.JSONDecodeError):  # The agent was stopped in the middle of it.
                line.settimeout(_REQUEST_SECONDS)
                first, descriptors, _, _ = socket.recv_fds(line, 1, _MOST_SOCKETS)
                sockets = [socket.socket(fileno=each) for each in descriptors]
                with line.makefile("rb") as rest:
                    request = json.loads(first + rest.readline())
                line.sendall(json.dumps(await self._obey(request, sockets)).encode())

    async def _obey(self, request: dict[str, Any], sockets: list[socket.socket]) -> object:
        for key in request.get("drop", ()):
            await self._stop_serving(key)
            self._server.put(key, None)
        if key := request.get("put"):
            self._server.put(key, request["value"])
            if self._tags.get(key) != request["tag"]:
                await self._stop_serving(key)
                self._tags[key] = request["tag"]
                self._tasks[key] = [asyncio.create_task(self._serve(key, each)) for each in sockets]
        return {"edition": self._edition, "tags": self._tags} if "list" in request else {}

    async def _serve(self, key: str, listener: socket.socket) -> None:
        with listener:
            listener.setblocking(False)
            try:
                await self._server.serve(key, listener)
            except Exception:
                logging.exception("Cannot serve %s.", key)
                os._exit(1)  # The agent starts another, and gives it everything again.

    async def _stop_serving(self, key: str) -> None:
        self._tags.pop(key, None)
        for task in (tasks := self._tasks.pop(key, [])):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class _ToSyslog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        syslog.syslog(syslog.LOG_WARNING, self.format(record))


def main(module: str, folder: str, edition: str, user: str | None = None) -> None:
    keeper = _Keeper(import_module(module).Server(), edition)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    control = socket.create_server(folder + CONTROL, family=socket.AF_UNIX)
    control.setblocking(False)
    with open(folder + PID_FILE, "w", encoding="ascii") as record:  # noqa: PTH123
        if user:
            account = pwd.getpwnam(user)
            os.setgroups([])
            os.setgid(account.pw_gid)
            os.setuid(account.pw_uid)
        if pid := os.fork():
            record.write(f"{pid}\n")
            record.flush()
            os._exit(0)
    os.setsid()
    os.chdir("/")
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nowhere, stream)
    syslog.openlog(f"netmuster-{folder.split('/')[-2]}")
    logging.getLogger().addHandler(_ToSyslog())
    asyncio.run(keeper.run(control))


if __name__ == "__main__":
    main(*sys.argv[1:])
