"""Metadata, a migration's switch and a trace's probe rest on the kernel. `make vm` is what runs this."""

import sys

import pytest

from tests.support.vm import run_in_vm
from tests.vm.run_security_groups import OPTIONS

TESTS = "test_metadata.py::test_no_guest_can_pose_as_another_by_its_address", "test_bindings.py"


@pytest.mark.timeout(1900)
@pytest.mark.parametrize("test", TESTS, ids=["metadata", "bindings"])
def test_on_debian_s_kernel(tmp_path, test):
    print(run_in_vm(tmp_path, sys.executable, "-m", "pytest", *OPTIONS, f"tests/lab/workloads/{test}", timeout=1800))


@pytest.mark.timeout(1900)
def test_a_trace_s_probe_is_sent_on_debian_s_kernel(tmp_path):
    test = "tests/lab/trace/test_live.py::test_a_probe_is_seen_all_the_way_there_and_back"
    print(run_in_vm(tmp_path, sys.executable, "-m", "pytest", *OPTIONS, test, timeout=1800))
