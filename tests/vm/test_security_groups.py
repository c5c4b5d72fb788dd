"""Debian's kernel tracks connections in the bridge, and this machine's may not. `make vm` runs more of the tests."""

import sys

import pytest

from tests.support.vm import run_in_vm

pytestmark = pytest.mark.slow

FOLDER = "tests/lab/security_groups"


def pytest_in_vm(folder, *arguments, timeout):
    options = "-q", "--color=no", "--tb=short", "--durations=20", "--assert=plain", "-pno:cacheprovider"
    print(run_in_vm(folder, sys.executable, "-m", "pytest", *options, *arguments, timeout=timeout))


@pytest.mark.timeout(1900)
def test_groups_hold_on_debian_s_kernel(tmp_path):
    """Those that share one fleet, since booting it is most of the time."""
    chosen = "reference or equal_addresses or (large_datagrams and True) or cuts_its_connections"
    pytest_in_vm(tmp_path, FOLDER, "-k", chosen, timeout=1800)
