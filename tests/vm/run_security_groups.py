"""Debian's kernel tracks connections in the bridge, and this machine's may not. `make vm` is what runs this."""

import sys

import pytest

from tests.support.vm import run_in_vm

OPTIONS = "-q", "--color=no", "--tb=short", "--durations=20", "--assert=plain", "-pno:cacheprovider"


@pytest.mark.timeout(3700)
@pytest.mark.parametrize("module", ["against_the_reference", "changes", "failing_closed", "paths"])
def test_on_debian_s_kernel(tmp_path, module):
    tests = f"tests/lab/security_groups/test_{module}.py"
    print(run_in_vm(tmp_path, sys.executable, "-m", "pytest", *OPTIONS, tests, timeout=3600))


@pytest.mark.timeout(1900)
def test_drops_are_counted_on_debian_s_kernel(tmp_path):
    print(run_in_vm(tmp_path, sys.executable, "-m", "pytest", *OPTIONS, "tests/lab/test_drops.py", timeout=1800))
