import sys

import pytest

from tests.support.vm import run_in_vm

pytestmark = pytest.mark.slow


@pytest.mark.timeout(1900)
def test_gre_and_vlan_carry_packets_on_a_kernel_that_has_them(tmp_path):
    print(run_in_vm(tmp_path, sys.executable, "-m", "tests.vm.gre_and_vlan", timeout=1800))
