"""Containers of the real podman and the real containerd, on two hosts."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from netmuster.client.waiting import wait_for
from tests.lab.workloads.containers import open_network, own_ports
from tests.lab.workloads.hosts import set_up
from tests.support.pages import PROJECT, code_blocks

pytestmark = pytest.mark.slow

_PREPARE = """
rm -rf /etc/cni; mkdir -p /opt/cni/bin /etc/cni/net.d /etc/containers
ln -sf "$0" /opt/cni/bin/
printf '#!/bin/sh\\nexec crun --cgroup-manager=disabled "$@"\\n' > /opt/crun; chmod +x /opt/crun
cat > /etc/cni/net.d/blue.conflist
printf '[network]\\nnetwork_backend = "cni"\\n' > /etc/containers/containers.conf
"""
_PODMAN = "podman", "--storage-driver=vfs", "--cgroup-manager=cgroupfs", "--events-backend=none", "--runtime=crun"
_RUN = "run", "--rm", "--cgroups=disabled", "--log-driver=none", "--ulimit=host", "--cap-add=NET_RAW", "--network=blue"


@pytest.fixture
def root(tmp_path):
    """A container's files: busybox, with its libraries."""
    needed = subprocess.run(["ldd", busybox := shutil.which("busybox")], capture_output=True, text=True).stdout.split()
    for source, place in ((busybox, "/bin/busybox"), *((it, it) for it in needed if it.startswith("/"))):
        (copy := tmp_path / f"root{place}").parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy)
    return tmp_path / "root"


def test_podman_and_containerd_run_containers_that_reach_each_other(start_site, root):
    site = start_site("[DEFAULT]\ndns_domain = pods.example\n", hosts=2)
    open_network(site)
    (config,) = code_blocks((PROJECT / "docs/containers.md").read_text(), "json")
    for host in ("host1", "host2"):
        set_up(site, host, _PREPARE, Path(sys.executable).with_name("netmuster-cni"), input=config)
    assert json.loads(config)["name"] == "blue"
    podman = *_PODMAN, *_RUN

    site.run("host1", *podman, "--detach", "--name=web", "--rootfs", root, "/bin/busybox", "sleep", "300")
    web = site.api.find("ports", "web")
    site.api.update("ports", web["id"], dns_name="web")
    site.settle()

    ping = "/bin/busybox", "ping", "-c1", "-W1"
    assert "1 packets received" in site.out("host2", *podman, "--rootfs", root, *ping, "web")
    with site.background("host2", "containerd"):
        wait_for(lambda: site.run("host2", "ctr", "version", check=False).returncode == 0, "containerd")
        ctr = "ctr", "run", "--rm", "--cni", "--cgroup=", "--runc-binary=/opt/crun", "--rootfs", root, "job"
        # ctr drops the output of a container that ends before ctr has opened its pipes.
        to_file = "/bin/busybox", "sh", "-c", '"$@" > /report', "sh"
        site.run("host2", *ctr, *to_file, *ping, web["fixed_ips"][0]["ip_address"])
        assert "1 packets received" in (root / "report").read_text()
    wait_for(lambda: own_ports(site) == ["web"], "the ports of those that have ended to go")

    site.run("host1", *_PODMAN, "rm", "--force", "--time=0", "web")
    assert own_ports(site) == []
