"""Runs the commands of docs/first-deployment.md on three machines with one NIC each, made of namespaces.

Each lets in only what the page says to open. The `apt-get`, `venv` and `pip` lines are left out: /opt/netmuster is this
Python's environment, and tests/install covers installing. `systemctl` is the stand-in beside this file, and since no
network manager runs here, `ip` makes the bridge. `make deployment` follows the page with the real ones.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from netmuster.client.waiting import wait_for
from netmuster.lab import wiring
from netmuster.lab.machines import Machine
from tests.support.guide import CALM, FLOATING_IP, GATEWAY, HOSTS, INSTALLING, PAGE, PLACES, steps
from tests.support.lab import check_logs
from tests.support.pages import PROJECT, readers_environment

pytestmark = pytest.mark.slow

_SYSTEMCTL = Path(__file__).with_name("systemctl.sh")
# What a machine writes to these folders stays in its own memory.
_OWN_DISK = """
for folder in /etc /opt /var/lib /usr/local; do
    layer=/run/disk$folder
    mkdir -p $layer/upper $layer/work
    mount -t overlay -o lowerdir=$folder,upperdir=$layer/upper,workdir=$layer/work overlay $folder
done
for folder in /etc/netmuster /etc/systemd/system /opt/netmuster /var/lib/netmuster; do
    mkdir -p $folder
    mount -t tmpfs -o mode=755 tmpfs $folder
done
ln -s "$0" /opt/netmuster/bin
mkdir -p /run/systemd/system /run/stand-ins
ln -s "$1" /run/stand-ins/systemctl
ln -s "$1" /run/stand-ins/journalctl
ln -s "$1" /run/stand-ins/systemd-run
"""
_BRIDGING = f"""
address=$(ip -4 -brief address show dev eth0 | awk '{{print $3}}')
ip link add br0 address "$(cat /sys/class/net/eth0/address)" up type bridge
ip -4 address flush dev eth0
ip link set dev eth0 master br0
ip address add "$address" dev br0
ip route replace default via {GATEWAY} dev br0
"""
# As a configuration manager would, and as the last release's page said.
_JOINING_BY_HAND = """
cp deploy/netmuster-*.service /etc/systemd/system/
printf '[linux_bridge]\\nbridge_mappings = public:br0\\n' | install -m 600 /dev/stdin /etc/netmuster/netmuster.conf
(umask 077; echo NETMUSTER_JOIN=TOKEN > /etc/netmuster/join.env)
systemctl enable --now netmuster-agent
"""


class Lan:
    def __init__(self, switch, logs):
        self.logs, self.machines, self.exports = logs, {}, {}
        wiring.build_switch(switch)
        for name, address in {"gateway": GATEWAY, **HOSTS}.items():
            self.machines[name] = machine = switch.start_machine(name)
            switch.ip(
                f"link add name {name} master underlay up type veth peer name eth0 netns /proc/{machine.pid}/ns/net"
            )
            machine.ip(f"address add {address}/24 dev eth0", "link set dev eth0 up")
            if name in HOSTS:
                machine.ip(f"route add default via {GATEWAY}")
                machine.run("sh", "-ec", _OWN_DISK, str(Path(sys.executable).parent), str(_SYSTEMCTL))
                machine.run("nft", "-f", "-", input=firewall(name))

    def type(self, name, script, check=True):
        """As if into one shell that stays open on that machine, in the clone."""
        earlier = self.exports.setdefault(name, [])
        whole = "\n".join([*earlier, "set -x", script])
        earlier += re.findall(r"^export .*", script, re.MULTILINE)
        done = subprocess.run(
            self.machines[name].command("env", "-C", str(PROJECT), "bash", "-eo", "pipefail", "-c", whole),
            env=readers_environment()
            | {"LOGS": str(self.logs), "PATH": "/run/stand-ins:/usr/sbin:/usr/bin:/sbin:/bin"},
            capture_output=True,
            text=True,
            timeout=150,
        )
        assert not check or done.returncode == 0, f"On {name}:\n{done.stdout}{done.stderr}"
        return done.stdout

    def await_calm(self):
        wait_for(lambda: CALM in self.type("host1", "netmuster status", check=False), "three healthy members", 60)


def firewall(name):
    rules = ["iif lo", "ct state established,related"]
    for protocol, port, place in re.findall(
        r"^\| (TCP|UDP|ICMP) ([\w-]+)[^|]*\| (.+?) \|", (PROJECT / PAGE).read_text(), re.M
    ):
        if name in PLACES[place]:
            rules.append("icmp type echo-request" if protocol == "ICMP" else f"{protocol.lower()} dport {port}")
    accepting = "".join(f"{rule} accept\n" for rule in rules)
    return f"table inet site {{\nchain input {{\ntype filter hook input priority 0; policy drop;\n{accepting}}}\n}}\n"


@pytest.fixture
def lan(tmp_path):
    lifeline, held = os.pipe()
    switch = Machine.start_switch(lifeline)
    try:
        yield Lan(switch, tmp_path)
    finally:
        switch.power_off()
        os.close(lifeline)
        os.close(held)
        for log in sorted(tmp_path.glob("*.log")):
            print(f"--- {log.name}\n{log.read_text()}")


@pytest.mark.timeout(400)
def test_the_page_leads_to_a_guest_with_a_floating_ip(lan):
    token = ""
    for names, script in steps():
        for name in names:
            typed = _JOINING_BY_HAND if name == "host3" and "install agent" in script else script
            typed = INSTALLING.sub("", typed).replace("netmuster install bridge eth0", _BRIDGING)
            said = lan.type(name, typed.replace("TOKEN", token))
        if "token create" in script:
            token = said.split()[-1]
        if "install agent" in script:
            lan.await_calm()  # As the reader is told to.

    assert "3 received" in said
    lan.await_calm()
    assert all(lan.type(name, f"ping -c 1 -w 20 {GATEWAY}") for name in HOSTS)

    # With the router away from the guest, wherever it was, the packets need the tunnels too.
    lan.type("host1", "netmuster host drain host1")
    lan.type("gateway", f"ping -c 3 -w 20 {FLOATING_IP}")
    lan.type("host1", f"ip netns exec web1 ping -c 3 -w 20 {GATEWAY}")
    assert [lan.type(name, "find /etc/netmuster /var/lib/netmuster -type f -perm /o=r") for name in HOSTS] == [""] * 3
    assert "Encryption of tunnels: wireguard." in lan.type("host1", "netmuster status", check=False)
    check_logs(lan.logs)
