import sys

import pytest

from tests.support.vm import run_in_vm

pytestmark = pytest.mark.slow


@pytest.mark.timeout(1900)
def test_groups_on_a_kernel_that_tracks_connections_in_the_bridge(tmp_path):
    tests = (
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-pno:cacheprovider",
        "--tb=short",
        "--durations=20",
        "tests/lab/security_groups",
    )
    print(run_in_vm(tmp_path, *tests, timeout=1800))
