"""A pool's relay rests on how the kernel routes around a dead link, and on its modules. `make vm` is what runs this."""

import sys

import pytest

from tests.support.vm import run_in_vm
from tests.vm.run_security_groups import OPTIONS

_WITH_SHARED_MEMORY = "sh", "-c", 'mkdir /dev/shm && exec "$@"', "sh"


@pytest.mark.timeout(700)
def test_on_debian_s_kernel(tmp_path):
    tests = sys.executable, "-m", "pytest", *OPTIONS, "--noconftest", "tests/agent/test_pool_relay.py"
    print(run_in_vm(tmp_path, *_WITH_SHARED_MEMORY, *tests, timeout=600))
