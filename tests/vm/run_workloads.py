"""The metadata proxy's rules and a migration's switch rest on the kernel's bridge. `make vm` is what runs this."""

import sys

import pytest

from tests.support.vm import run_in_vm
from tests.vm.run_security_groups import OPTIONS

TESTS = "test_metadata.py::test_no_guest_can_pose_as_another_by_its_address", "test_bindings.py"


@pytest.mark.timeout(1900)
@pytest.mark.parametrize("test", TESTS, ids=["metadata", "bindings"])
def test_on_debian_s_kernel(tmp_path, test):
    print(run_in_vm(tmp_path, sys.executable, "-m", "pytest", *OPTIONS, f"tests/lab/workloads/{test}", timeout=1800))
