"""Starts this environment's programs by forking a Python that has done their imports, which are most of a start.

All that follows the imports is real: the program's own script runs, with its arguments, environment and namespaces.
"""

import ctypes
import fcntl
import gc
import importlib
import os
import pickle
import re
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path

BIN = Path(sys.executable).parent

# By kind, the modules and the groups of entry points. Each has its own parent: no agent finds the server's code loaded.
_COMMAND = ["netmuster.cli.main", "pydantic.type_adapter", "pydantic.fields"]
_IMPORTS = {
    "server": (
        [*_COMMAND, "netmuster.server.app.server", "sqlalchemy.dialects.sqlite", "uvloop"],
        r"netmuster\.\w+_plugins",
    ),
    "agent": ([*_COMMAND, "netmuster.agent.runtime.app", "uvloop"], r"netmuster\.agent\..*"),
    "client": ([*_COMMAND, "netmuster.lab.lab", "openstack.config", "rich.table"], ""),
    "openstack": (["openstackclient.shell"], r"openstack\.(common|cli.*|\w+\.v[1-3])"),
    "neutron": (["neutronclient.v2_0.client", "os_client_config"], ""),  # Its shell reads argv.
}
_KINDS = {"serve": "server", "db": "server", "admin": "server", "agent": "agent", "doctor": "agent"}
_READ_BY_IMPORTS = {name: os.environ.get(name) for name in ("PATH", "PYTHONPATH")}
_NET_MOUNT_UTS_AND_PID = 0x40000000 | 0x00020000 | 0x04000000 | 0x20000000
_LONGEST_COMMAND = 4096

_parents = {}
_lock = threading.Lock()


def can_fork(program):
    """Not if the test has changed where programs or modules are found, as it does to add a plugin."""
    return program in ("netmuster", *_IMPORTS) and all(os.environ.get(k) == v for k, v in _READ_BY_IMPORTS.items())


def run(command, environment, input=None, timeout=None, inside=None):
    """Like `subprocess.run` with its output captured as text. `inside` is a process whose namespaces it joins."""
    with ExitStack() as stack:
        streams = [stack.enter_context(tempfile.TemporaryFile("w+")) for _ in range(3)]
        streams[0].write(input or "")
        streams[0].seek(0)
        start = _Start(command, dict(environment), Path.cwd(), inside, [0, 1, 2], timeout=timeout)
        status = _ask(start, [stream.fileno() for stream in streams])
        for stream in streams:
            stream.seek(0)
        _, output, errors = (stream.read() for stream in streams)
    if status is None:
        raise subprocess.TimeoutExpired(command, timeout, output, errors)
    return subprocess.CompletedProcess(command, status, output, errors)


def spawn(command, environment, log, inside, pass_fds=()):
    """Starts a daemon, as a child of the process 1 whose namespaces it joins."""
    start = _Start(command, dict(environment), Path.cwd(), inside, [0, 1, 2, *pass_fds], is_daemon=True)
    with Path(os.devnull).open() as nothing:
        assert _ask(start, [nothing.fileno(), log.fileno(), log.fileno(), *pass_fds]) == 0


def prepare(*kinds):
    """Has these parents begin their imports now, side by side."""
    with _lock:
        for kind in kinds:
            _parent(kind)


def hash_cheaply():
    """A server's first start and each login would spend a tenth of a second on every password."""
    from netmuster.server.identity import passwords

    assert passwords._COST
    passwords._COST = (2**8, 8, 1)


@dataclass
class _Start:
    command: list[str]
    environment: dict[str, str]
    folder: Path
    inside: int | None
    descriptors: list[int]  # The numbers that the program is to know them by.
    is_daemon: bool = False
    timeout: float | None = None


def _ask(start, descriptors):
    """Returns the exit status, or None if the time ran out."""
    program, verb, *_ = *start.command, ""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours:
        with theirs, _lock:
            parent = _parent(_KINDS.get(verb, "client") if program == "netmuster" else program)
            socket.send_fds(parent, [pickle.dumps(vars(start))], [theirs.fileno(), *descriptors])
        answer = ours.recv(64)
    assert answer, f"Cannot fork {start.command}. The parent's traceback is on stderr."
    return pickle.loads(answer)


def _parent(kind):
    """It ends when this process does, and with that its socket."""
    if kind not in _parents:
        _parents[kind], theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            command = ["setsid", "--fork", sys.executable, "-P", __file__, kind, " " * _LONGEST_COMMAND]
            subprocess.run(command, stdin=theirs, stdout=subprocess.DEVNULL, check=True)
    return _parents[kind]


def _serve(kind):
    """Returns only in a child that is to run a program."""
    _warm_up(kind)
    gc.freeze()
    with socket.socket(fileno=os.dup(0)) as requests:
        while (request := socket.recv_fds(requests, 2**20, 16))[0]:
            start, (answers, *descriptors) = _Start(**pickle.loads(request[0])), request[1]
            if not os.fork():
                _fork_and_wait(start, answers)
                return start, descriptors
            for descriptor in request[1]:
                os.close(descriptor)
            with suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
    os._exit(0)


def _warm_up(kind):
    (modules, pattern), installed = _IMPORTS[kind], entry_points()
    groups = [name for name in installed.groups if re.fullmatch(pattern, name)]
    for name in (*modules, *(each.module for group in groups for each in installed.select(group=group))):
        importlib.import_module(name)
    if kind == "server":
        hash_cheaply()
    elif kind in ("openstack", "neutron"):  # For its help, each command reads the files of every installed package.
        importlib.import_module("cliff.help").HelpCommand(None, None).get_epilog()


def _fork_and_wait(start, answers):
    """Like `nsenter`, since only a child can be in another namespace of processes. Returns in that child."""
    if start.inside:
        with os.fdopen(os.pidfd_open(start.inside)) as target:
            assert ctypes.CDLL(None).setns(target.fileno(), _NET_MOUNT_UTS_AND_PID) == 0
    if child := os.fork():
        is_in_time = select.select([os.pidfd_open(child)], [], [], start.timeout)[0]
        os.kill(child, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        os.write(answers, pickle.dumps(status if is_in_time else None))
        os._exit(0)
    os.close(answers)
    _show_as(start.command)
    if start.is_daemon:
        if os.fork():
            os._exit(0)
        os.setsid()


def _show_as(command):
    """The lab finds its processes by their command lines. This one's lies in its memory, with room to spare."""
    begin, end = map(int, Path("/proc/self/stat").read_text().rpartition(")")[2].split()[45:47])
    ctypes.memmove(begin, os.fsencode("\0".join(command))[: end - begin - 1].ljust(end - begin, b"\0"), end - begin)


def _become(start, descriptors):
    # Out of the way first, since one may have come under the number that another is to get.
    spares = [fcntl.fcntl(each, fcntl.F_DUPFD, max(start.descriptors) + 1) for each in descriptors]
    for descriptor in descriptors:
        os.close(descriptor)
    for spare, number in zip(spares, start.descriptors, strict=True):
        os.dup2(spare, number)
        os.close(spare)
    os.chdir(start.folder)
    os.environ.clear()
    os.environ.update(start.environment)
    sys.argv = start.command
    runpy.run_path(str(BIN / start.command[0]), run_name="__main__")


if __name__ == "__main__":
    _become(*_serve(sys.argv[1]))
