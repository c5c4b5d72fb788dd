"""Runs a test in a network namespace of its own, without root, where it may do as it likes to the kernel."""

import ctypes
import functools
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000


def in_own_network(test):
    """In a forked process, since one with threads cannot enter a user namespace."""

    @functools.wraps(test)
    def forked(*arguments, **fixtures):
        work = functools.partial(test, *arguments, **fixtures)
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), _enter, (work,)) as child:
            child.submit(_work).result()

    return forked


def _enter(work):
    user, group = os.getuid(), os.getgid()
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWUSER | _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "unshare")
    for name, text in (("setgroups", "deny"), ("uid_map", f"0 {user} 1"), ("gid_map", f"0 {group} 1")):
        Path("/proc/self", name).write_text(text)
    _work.inherited = work  # By the fork, so that it need not be pickled.


def _work():
    _work.inherited()
