"""Three VMs on a LAN of namespaces, whose gateway leases addresses and leads nowhere. Commands reach them by SSH."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from netmuster.agent.linux.programs import locate, run
from netmuster.client.waiting import wait_for
from netmuster.lab import wiring
from netmuster.lab.machines import Machine
from tests.deployment.disk import CLONE
from tests.support.guide import GATEWAY, HOSTS
from tests.support.pages import PROJECT, readers_environment

_KERNEL_OPTIONS = "root=/dev/vda ro console=ttyS0 quiet net.ifnames=0 mitigations=off norandmaps"
_LOOPBACK = "source /etc/network/interfaces.d/*\n\nauto lo\niface lo inet loopback\n"
# As Debian's installer, an operator, and a cloud image's first boot leave them.
_NETWORKS = {
    "host1": {"/etc/network/interfaces": f"{_LOOPBACK}\nallow-hotplug eth0\niface eth0 inet dhcp\n"},
    "host2": {
        "/etc/systemd/network/10-lan.network": (
            f"[Match]\nName=eth*\n\n[Network]\nAddress={HOSTS['host2']}/24\nGateway={GATEWAY}\n\n"
            "[Route]\nDestination=198.51.100.0/24\nGateway=192.0.2.2\n"
        ),
        **{
            f"/etc/systemd/system/multi-user.target.wants/{unit}": Path("/lib/systemd/system", unit)
            for unit in ("systemd-networkd.service", "systemd-networkd-wait-online.service")
        },
    },
    "host3": {
        "/etc/netplan/50-cloud-init.yaml": (
            "network:\n  version: 2\n  ethernets:\n    eth0:\n      dhcp4: true\n      set-name: eth0\n"
            "      match:\n        macaddress: '52:54:00:00:00:03'\n"
        )
    },
}


class Vm:
    def __init__(self, name, gateway, key):
        self.name, self.exports = name, []
        self.mac = f"52:54:00:00:00:0{name[-1]}"
        options = ["BatchMode=yes", "StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "LogLevel=ERROR"]
        options += ["ConnectTimeout=30", "IdentitiesOnly=yes", "IdentityAgent=none"]
        self._ssh = gateway.command("ssh", "-F", "none", "-i", str(key), *(f"-o{it}" for it in options))

    def attempt(self, script, timeout=900):
        """As if into one shell that stays open there, in the clone."""
        whole = "\n".join([f"cd {CLONE}", *self.exports, script])
        self.exports += re.findall(r"^export .*", script, re.MULTILINE)
        command = [*self._ssh, f"root@{HOSTS[self.name]}", shlex.join(["bash", "-eo", "pipefail", "-c", whole])]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=timeout)

    def type(self, script):
        done = self.attempt(script)
        assert done.returncode == 0, f"On {self.name}:\n{script}\n{done.stdout}{done.stderr}"
        return done.stdout

    def await_boot(self, after=None):
        """Returns the boot's id, which is not `after`. No unit may have failed."""

        def boot_id():
            found = self.attempt("cat /proc/sys/kernel/random/boot_id").stdout
            return found != after and found

        booted = wait_for(boot_id, f"{self.name} to answer at its address", 900, 3)
        self.type("systemctl is-system-running --wait || { systemctl --failed; false; }")
        return booted

    def reboot(self):
        before = self.await_boot()
        self.type("systemd-run --on-active=1 --timer-property=AccuracySec=1 systemctl reboot")
        self.await_boot(after=before)


class Site:
    def __init__(self, switch, folder):
        self.switch, self.folder, self.leases = switch, folder, folder / "leases"
        wiring.build_switch(switch)
        self.gateway = switch.start_machine("gateway")
        peer = f"peer name eth0 netns /proc/{self.gateway.pid}/ns/net"
        switch.ip(f"link add name gateway master underlay up type veth {peer}")
        self.gateway.ip(
            f"address add {GATEWAY}/24 dev eth0", "address add 2001:db8::1/64 dev eth0 nodad", "link set dev eth0 up"
        )
        # Otherwise it tells a neighbour that asks that it is no router, which ends the route that it has advertised.
        self.gateway.run("sh", "-c", "echo 1 > /proc/sys/net/ipv6/conf/all/forwarding")
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", str(folder / "key"))
        self.vms = {name: Vm(name, self.gateway, folder / "key") for name in HOSTS}
        leasing = [
            *("--conf-file=/dev/null", "--port=0", "--user=root", "--no-daemon", f"--dhcp-leasefile={self.leases}"),
            *("--dhcp-range=192.0.2.0,static", "--dhcp-range=2001:db8::,ra-only,1h"),
            *(f"--dhcp-host={vm.mac},{HOSTS[name]}" for name, vm in self.vms.items()),
        ]
        self._spawn(self.gateway, "dnsmasq", locate("dnsmasq"), *leasing)

    def as_client(self, script, check=True):
        """On the gateway, with host1's credentials. Emulated, each `openstack` would take a minute to start."""
        clouds, ca = self.folder / "clouds.yaml", self.folder / "ca.pem"
        if not clouds.exists():
            host1 = self.vms["host1"]
            ca.write_text(host1.type("cat /var/lib/netmuster/server/ca.pem"))
            clouds.write_text(re.sub(r"/var/lib/\S+/ca.pem", str(ca), host1.type("cat $OS_CLIENT_CONFIG_FILE")))
        environment = readers_environment() | {"OS_CLIENT_CONFIG_FILE": str(clouds), "OS_CLOUD": "netmuster"}
        environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
        command = self.gateway.command("env", "-C", str(PROJECT), "sh", "-ec", script)
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
        assert not check or done.returncode == 0, f"As a client:\n{script}\n{done.stdout}{done.stderr}"
        return done.stdout

    def power_on(self, name, disk):
        image = self.folder / f"{name}.img"
        own = {
            "/etc/hostname": f"{name}\n",
            "/etc/hosts": f"127.0.0.1 localhost\n127.0.1.1 {name}\n",
            "/root/.ssh/authorized_keys": (self.folder / "key.pub").read_text(),
        }
        disk.copy(image, own | _NETWORKS[name])
        self.switch.ip(f"tuntap add dev {name} mode tap", f"link set dev {name} master underlay up")
        self._spawn(
            self.switch,
            f"{name}-console",
            locate("qemu-system-x86_64"),
            *("-accel", "tcg", "-smp", "2", "-m", "1536M", "-nodefaults", "-display", "none", "-serial", "stdio"),
            *("-kernel", disk.kernel, "-initrd", disk.initramfs, "-append", _KERNEL_OPTIONS),
            *("-drive", f"file={image},format=raw,if=virtio,cache=unsafe", "-device", "virtio-rng-pci"),
            *("-netdev", f"tap,id=lan,ifname={name},script=no,downscript=no"),
            *("-device", f"virtio-net-pci,netdev=lan,mac={self.vms[name].mac}"),
        )

    def _spawn(self, machine, name, *command):
        with (self.folder / f"{name}.log").open("wb") as log:
            machine.spawn(list(map(str, command)), log)


@contextmanager
def running(folder, disk):
    """The VMs are the switch's processes, and end with it."""
    lifeline, held = os.pipe()
    with ExitStack() as stack:
        stack.callback(lambda: [image.unlink() for image in folder.glob("host*.img")])
        stack.callback(os.close, lifeline)
        stack.callback(os.close, held)
        switch = Machine.start_switch(lifeline)
        stack.callback(switch.power_off)
        site = Site(switch, folder)
        for name in HOSTS:
            site.power_on(name, disk)
        yield site
