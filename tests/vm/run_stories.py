"""This machine's kernel may have neither GRE nor VLANs. `make vm` is what runs this."""

import sys

import pytest

from tests.support.vm import run_in_vm


@pytest.mark.timeout(1900)
def test_gre_vlans_and_security_groups_on_debian_s_kernel(tmp_path):
    print(run_in_vm(tmp_path, sys.executable, "-m", "tests.vm.stories", timeout=1800))
