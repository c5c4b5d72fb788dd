"""Has the lab fork its server and agents from this process, which has imported their code already.

Under emulation each new Python spends half a minute on imports. All that follows them is as in any other lab.
"""

import ctypes
import gc
import os
import sys
import traceback

import psutil

import netmuster.agent.runtime.app
import netmuster.server.app.server  # noqa: F401
from netmuster.agent.runtime.roles import load_roles
from netmuster.cli.main import main
from netmuster.lab import processes
from netmuster.lab.machines import Machine

_NET_MOUNT_UTS_AND_PID = 0x40000000 | 0x00020000 | 0x04000000 | 0x20000000


def fork_instead_of_starting():
    load_roles(None)
    Machine.spawn, processes.process_of = _spawn, _process_of


def _spawn(machine, command, log, pass_fds=()):
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        return
    try:
        gc.freeze()  # Or the parent's garbage would close descriptors whose numbers are in use again.
        assert ctypes.CDLL(None).setns(os.pidfd_open(machine.pid), _NET_MOUNT_UTS_AND_PID) == 0
        # The first fork is into the machine, and the second leaves an orphan for its process 1.
        if inside := os.fork():
            os.waitpid(inside, 0)
        elif not os.fork():
            _become(command[command.index("netmuster") :], log, pass_fds)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def _become(arguments, log, pass_fds):
    for output in (1, 2):
        os.dup2(log.fileno(), output)
    for descriptor in set(range(3, 256)) - set(pass_fds):
        os.closerange(descriptor, descriptor + 1)
    sys.argv = arguments
    main()


def _process_of(layout, name):
    children = psutil.Process(layout.machines[name].pid).children()
    ours = psutil.Process().name()
    return next((each for each in children if each.name() == ours and each.status() != psutil.STATUS_ZOMBIE), None)
