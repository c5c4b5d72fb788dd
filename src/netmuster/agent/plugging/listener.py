"""The socket. A caller sends one request and closes its side. Each gets a thread, since most of its time is waiting."""

import logging
import os
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.plugging import commands
from netmuster.agent.plugging.cni import Cni
from netmuster.agent.plugging.ports import Ports
from netmuster.model import local_socket

log = logging.getLogger(__name__)
_CREDENTIALS = struct.Struct("iII")
_REQUEST_SECONDS, _LONGEST_REQUEST = 10, 16 * 2**20


@contextmanager
def listening(ports: Ports, machine: LinuxMachine) -> Iterator[None]:
    path, cni = Path(local_socket.PATH), Cni(ports, lambda: machine.devices.by_port.values())
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        path.chmod(0o600)
        listener.listen(1024)
        _start("collector", ports.collect)
        _start("local socket", _accept, listener, ports, cni)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
            listener.shutdown(socket.SHUT_RDWR)


def _start(name: str, run: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=run, args=arguments, name=name, daemon=True).start()


def _accept(listener: socket.socket, ports: Ports, cni: Cni) -> None:
    while listener.fileno() >= 0:
        try:
            _start("caller", _serve, listener.accept()[0], ports, cni)
        except OSError:  # It has been closed, or there is no descriptor to spare just now.
            threading.Event().wait(0.1)


def _serve(caller: socket.socket, ports: Ports, cni: Cni) -> None:
    with caller, ExitStack() as held, suppress(OSError):
        _, user, _ = _CREDENTIALS.unpack(caller.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
        if user != 0:
            return
        caller.settimeout(_REQUEST_SECONDS)
        kind, descriptors, _, _ = socket.recv_fds(caller, 1, 1, socket.MSG_CMSG_CLOEXEC)
        # By descriptor, so that it does not matter which mounts and processes the runtime sees.
        namespaces = [Path(f"/proc/{os.getpid()}/fd/{each}") for each in descriptors]
        for each in descriptors:
            held.callback(os.close, each)
        request = held.enter_context(caller.makefile("rb")).read(_LONGEST_REQUEST)
        if kind == local_socket.CNI:
            *values, text = request.split(b"\0", len(local_socket.CNI_VARIABLES))
            environment = dict(
                zip(local_socket.CNI_VARIABLES, (it.decode(errors="replace") for it in values), strict=False)
            )
            has_worked, reply = cni.answer(environment, text, next(iter(namespaces), None))
            caller.sendall(bytes([not has_worked]) + reply)
        else:
            caller.sendall(commands.answer(ports, request))
