"""Only the real machine's sysctls are inherited and its limits shown, so this takes a VM. `make vm` runs it."""

import shlex
import sys

import pytest

from tests.support.vm import run_in_vm
from tests.vm.run_security_groups import OPTIONS

HARDENING = "for each in all default; do cd /proc/sys/net/ipv4/conf/$each; echo 1 > rp_filter; cd - >/dev/null; done"


@pytest.mark.timeout(3700)
def test_on_debian_s_kernel_with_br_netfilter_and_hardened_sysctls(tmp_path):
    tests = shlex.join([sys.executable, "-m", "pytest", *OPTIONS, "tests/lab/test_real_hosts.py"])
    limits = shlex.join([sys.executable, "-m", "tests.vm.stock_limits"])
    script = f"set -e; modprobe --all br_netfilter tun; {HARDENING}; {tests}; {limits}"
    print(run_in_vm(tmp_path, "sh", "-c", script, timeout=3600))


@pytest.mark.timeout(3700)
def test_a_crowded_network_stays_within_a_stock_backlog(tmp_path):
    backlog = shlex.join([sys.executable, "-m", "tests.vm.stock_backlog"])
    script = f"set -e; mkdir /dev/shm; modprobe --all bridge veth nf_tables; {backlog}"
    run_in_vm(tmp_path, "sh", "-c", script, timeout=3600)
