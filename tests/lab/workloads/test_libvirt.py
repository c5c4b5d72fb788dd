"""docs/libvirt.md, with the real libvirt and an emulated guest."""

import re
from contextlib import ExitStack

import pytest

from netmuster.client.waiting import wait_for
from tests.lab.workloads.hosts import set_up
from tests.lab.workloads.names import addresses_of
from tests.support.pages import PROJECT, commands_by_heading
from tests.support.small_guest import small_guest

pytestmark = pytest.mark.slow

_LIBVIRT = """
mkdir -p /etc/libvirt
echo libvirt-qemu:x:0:0::/:/bin/false >> /etc/passwd; echo libvirt-qemu:x:0: >> /etc/group
printf '198.19.0.11 host1\\n198.19.0.12 host2\\n' >> /etc/hosts
printf 'listen_tls = 0\\nlisten_tcp = 1\\nauth_tcp = "none"\\nauth_unix_rw = "none"\\nhost_uuid = "%s"\\n' \\
    $(cat /proc/sys/kernel/random/uuid) > /etc/libvirt/libvirtd.conf
printf 'security_driver = "none"\\nstdio_handler = "file"\\ncgroup_controllers = []\\nnamespaces = []\\n' \\
    > /etc/libvirt/qemu.conf
mount --bind /dev/null /dev/kvm 2>/dev/null || true
"""
_DOMAIN = """
<domain type='qemu'>
  <name>web1</name>
  <memory unit='MiB'>160</memory>
  <os>
    <type arch='x86_64' machine='pc'>hvm</type>
    <kernel>{kernel}</kernel><initrd>{initramfs}</initrd><cmdline>quiet mitigations=off</cmdline>
  </os>
  <devices><controller type='usb' model='none'/><memballoon model='none'/></devices>
</domain>
"""


def test_a_vm_keeps_its_port_across_a_restart_and_both_kinds_of_move(site, tmp_path):
    kernel, initramfs = small_guest(tmp_path)
    (tmp_path / "examples").symlink_to(PROJECT / "examples")
    scripts = commands_by_heading("docs/libvirt.md")
    site.guest("peer", "host3", site.network(network={"name": "blue"}))

    def type(host, script):
        script = re.sub(r"qemu\+ssh", "qemu+tcp", script)
        site.run(host, "sh", "-ec", f'cd "$0"\n{script}', tmp_path)

    def check_runs_on(host):
        port = site.api.find("ports", "web1")
        address = port["fixed_ips"][0]["ip_address"]
        wait_for(lambda: site.reaches("peer", address, "-Mdo", "-s1422"), f"the VM on {host}", 180)
        bindings = site.api.call("GET", f"/ports/{port['id']}/bindings")["bindings"]
        assert [(each["host"], each["status"]) for each in bindings] == [(host, "ACTIVE")]
        assert addresses_of(site, "peer", "web1") == {address}
        return address

    with ExitStack() as stack:
        for host in ("host1", "host2"):
            set_up(site, host, _LIBVIRT)
            stack.enter_context(site.background(host, "libvirtd", "--listen"))
        for host in ("host1", "host2"):
            wait_for(lambda host=host: not site.run(host, "virsh", "list", check=False).returncode, "libvirtd", 90)
        site.run(
            "host1", "virsh", "define", "/dev/stdin", input=_DOMAIN.format(kernel=kernel.image, initramfs=initramfs)
        )

        type("host1", scripts["Give the VM a port"])
        address = check_runs_on("host1")

        type("host1", "virsh destroy web1")
        wait_for(lambda: site.api.find("ports", "web1")["status"] == "DOWN", "the port to be DOWN")
        type("host1", "virsh start web1")
        assert check_runs_on("host1") == address

        prepare, migrate, *rest = scripts["Move it while it runs"].splitlines()
        type("host1", f"{prepare}\n{migrate}")
        site.await_reach("peer", address)  # Before anybody has said that it has moved.
        type("host1", "\n".join(rest))
        assert check_runs_on("host2") == address

        type("host2", scripts["Move it while it is off"])
        assert check_runs_on("host1") == address
        type("host1", "virsh destroy web1")
