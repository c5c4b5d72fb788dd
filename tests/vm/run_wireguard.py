"""This machine's kernel may have no WireGuard, so the lab's tests use wireguard-go. `make vm` is what runs this."""

import sys

import pytest

from tests.support.vm import run_in_vm


@pytest.mark.timeout(3700)
def test_encrypted_tunnels_on_debian_s_kernel(tmp_path):
    print(run_in_vm(tmp_path, sys.executable, "-m", "tests.vm.wireguard", timeout=3600))
