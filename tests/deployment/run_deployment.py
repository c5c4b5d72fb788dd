"""Follows docs/first-deployment.md on three VMs with Debian's kernel and systemd, and then puts them through a life.

The tests are one story, in order. Each host has another network manager: see `site.py`.
"""

import itertools
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from netmuster.client.waiting import wait_for
from tests.deployment.disk import Disk
from tests.deployment.site import running
from tests.deployment.tenant import POOL_ADDRESS, TAP
from tests.support.guide import CALM, FLOATING_IP, GATEWAY, HOSTS, INSTALLING, steps
from tests.support.pages import PROJECT, commands_by_heading

pytestmark = pytest.mark.timeout(3600)

GUIDE = "".join(script for _, script in steps())
STARTING_THE_GUEST = re.search(r"^netmuster port plug (?:.*\n)+?.*udhcpc.sh\n", GUIDE, re.MULTILINE)[0]
BACKING_UP, _, RESTORING = commands_by_heading("docs/production.md")["Backups"].partition("\n")
TENANT = "python -m tests.deployment.tenant"
SERVING = "systemd-run --property=NetworkNamespacePath=/run/netns/web1 busybox httpd -f -h /etc"
NETWORK = "ip -brief address show scope global; ip route; find /etc/network /etc/systemd/network -type f | xargs md5sum"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deployment")
    disk = Disk.build(folder, GUIDE)
    with running(folder, disk) as site:
        disk.image.unlink()
        on_each(site, lambda vm: vm.await_boot())
        yield site
        for vm in site.vms.values():
            (folder / f"{vm.name}-journal.log").write_text(vm.attempt("journalctl --no-pager").stdout)


def on_each(site, work, names=HOSTS):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(work, (site.vms[name] for name in names)))


def type_on(site, names, script):
    if names == ["gateway"]:
        await_answer(site)  # Emulated hosts may not be as quick as a reader who walks to another machine.
        return [site.gateway.run("sh", "-ec", script)]
    commands = script.replace("\\\n", "").splitlines()
    for is_openstack, lines in itertools.groupby(commands, lambda line: line.startswith("openstack ")):
        part = "\n".join(lines)
        said = [site.as_client(part)] if is_openstack else on_each(site, lambda vm, it=part: vm.type(it), names)
    return said


def await_calm(site):
    said = []

    def is_calm():
        said.append(site.as_client("netmuster status", check=False))
        return CALM in said[-1]

    try:
        wait_for(is_calm, "three healthy members", 600)
    finally:
        print(*said[-1:])


def await_answer(site):
    """ping gives up at the first error, whatever its deadline."""
    pinging = f"ping -c 3 -w 20 {FLOATING_IP} >/dev/null && echo answered || true"
    wait_for(lambda: site.gateway.run("sh", "-c", pinging), "the floating IP to answer", 120)


def check_traffic(site):
    await_calm(site)
    await_answer(site)
    site.vms["host1"].type(f"ip netns exec web1 ping -c 3 -w 120 {GATEWAY}")


def check_hosts(site):
    limits = re.findall(r"^(\S+) = (\d+)$", (PROJECT / "deploy/90-netmuster.conf").read_text(), re.MULTILINE)
    assert limits
    for said in type_on(site, HOSTS, f"sysctl {' '.join(key for key, _ in limits)}"):
        assert said.splitlines() == [f"{key} = {value}" for key, value in limits]
    for vm in site.vms.values():  # In turn: it gives the server 3 s, which is too little while host1 runs it too.
        said = vm.type("netmuster doctor --config-file /etc/netmuster/netmuster.conf --format json")
        assert [finding for finding in json.loads(said) if finding["result"] != "ok"] == []
    assert type_on(site, HOSTS, "cat /sys/class/net/br0/bridge/stp_state; ls /sys/class/net/br0/brif | grep eth") == [
        "0\neth0\n"
    ] * len(HOSTS)
    for said in type_on(site, HOSTS, "ip link show type wireguard; wg show all latest-handshakes"):
        assert "mtu 1440" in said
        assert len(re.findall(r"=\t[1-9]\d+$", said, re.MULTILINE)) == len(HOSTS) - 1, said
    for said in type_on(site, HOSTS, "journalctl --boot --unit 'netmuster-*'"):
        assert not re.search("Traceback|not permitted|Permission denied|Failed with result", said), said


def check_other_work(site):
    fetching = f"timeout 20 busybox wget -q -O - http://{POOL_ADDRESS}/hostname || true"
    wait_for(lambda: site.gateway.run("env", "-i", "/bin/sh", "-c", fetching) == "host1\n", "the pool's answer", 300)
    wait_for(lambda: "50Mbit" in site.vms["host1"].type("tc qdisc"), "web1's limit", 120)
    site.vms["host1"].type(f"/opt/netmuster/bin/{TENANT} ask-through-the-tap")


def client_ids(site):
    return sorted(line.split()[2:] for line in site.leases.read_text().splitlines())


def test_a_bridge_that_would_lose_an_address_is_undone(site):
    def try_to_bridge(vm):
        by_hand = f"192.0.2.2{vm.name[-1]}/24 dev eth0"
        wait_for(lambda: "2001:db8:" in vm.type("ip address"), "an address by SLAAC", 120)
        before = vm.type(f"ip address add {by_hand}; {NETWORK}")

        done = vm.attempt("/opt/netmuster/bin/netmuster install bridge eth0 --timeout 45")

        assert f"br0 has no address {by_hand.split()[0]}. So all is undone" in done.stderr
        assert done.returncode == 1
        assert sorted(vm.type(NETWORK).split()) == sorted(before.split())
        vm.type(f"ip address delete {by_hand}")

    on_each(site, try_to_bridge)


def test_the_guide_leads_to_a_guest_with_a_floating_ip(site):
    leased, token = client_ids(site), ""
    for names, script in steps():
        said = type_on(site, names, INSTALLING.sub("", script).replace("TOKEN", token))
        if "token create" in script:
            token = said[0].split()[-1]
        if "install agent" in script:
            await_calm(site)

    check_traffic(site)
    check_hosts(site)
    assert len(leased) == 2
    assert client_ids(site) == leased


def test_a_pool_a_limit_and_a_tap_work_under_the_unit_s_restrictions(site):
    site.as_client(f"{TENANT} add-work")
    site.vms["host1"].type(f"{SERVING}\nnetmuster port plug vm1 --tap {TAP}")

    check_other_work(site)


def test_a_container_and_names_work_under_the_unit_s_restrictions(site):
    site.as_client("netmuster network open blue")
    config = json.dumps({"cniVersion": "1.1.0", "name": "blue", "network": "blue"})
    cni = f"CNI_CONTAINERID=pod CNI_IFNAME=eth0 CNI_NETNS=/run/netns/pod /opt/netmuster/bin/netmuster-cni <<<'{config}'"

    result = json.loads(site.vms["host2"].type(f"ip netns add pod; CNI_COMMAND=ADD {cni}"))

    inside, (server,) = "ip netns exec pod", result["dns"]["nameservers"]
    site.vms["host2"].type(f"{inside} ping -c 1 -w 60 10.1.0.1")
    # dnsmasq does not know the router's name, so the answer is the resolver's.
    assert "10.1.0.1" in site.vms["host2"].type(
        f"{inside} busybox nslookup -type=a host-10-1-0-1.openstacklocal {server}"
    )
    site.vms["host2"].type(f"CNI_COMMAND=DEL {cni}; ip netns del pod")


def test_installing_again_keeps_the_settings_and_the_traffic(site):
    host1, settings = site.vms["host1"], "/etc/netmuster/netmuster.conf"
    before = host1.type(f"printf '[DEFAULT]\\ndns_domain = example.com\\n' >> {settings}; cat {settings}")

    host1.type("netmuster install bridge eth0; netmuster install server; netmuster install agent --bridge public:br0")

    assert host1.type(f"cat {settings}") == before
    assert host1.type("ls /etc/netmuster") == "netmuster.conf\n"
    check_traffic(site)


def test_an_agent_that_stops_is_reported_with_its_reason(site):
    host3, settings = site.vms["host3"], "/etc/netmuster/netmuster.conf"
    host3.type(f"cp {settings} /root/settings; printf '[agent]\\nextensions = nonesuch\\n' >> {settings}")

    done = host3.attempt("netmuster install agent")

    assert done.returncode == 1
    assert re.search("netmuster-agent.service has stopped.*nonesuch", done.stderr, re.DOTALL)
    host3.type(f"cp /root/settings {settings}; netmuster install agent")


def test_all_comes_back_after_a_reboot(site):
    leased = client_ids(site)

    on_each(site, lambda vm: vm.reboot())

    await_calm(site)
    site.vms["host1"].type(STARTING_THE_GUEST + SERVING)
    check_traffic(site)
    check_other_work(site)
    check_hosts(site)
    assert client_ids(site) == leased


def test_a_backup_brings_back_what_was_deleted(site):
    host1 = site.vms["host1"]
    host1.type(BACKING_UP)
    site.as_client(f"openstack floating ip delete {FLOATING_IP}")
    pinging = f"ping -c 1 -w 3 {FLOATING_IP} || true"
    wait_for(lambda: " 0 received" in site.gateway.run("sh", "-c", pinging), "the floating IP to go", 120)

    host1.type(RESTORING)

    check_traffic(site)


def test_the_agent_may_edit_iptables_where_docker_would_drop_guests(site):
    type_on(site, HOSTS, "modprobe br_netfilter; iptables -P FORWARD DROP")

    on_each(site, lambda vm: wait_for(lambda: "netmuster" in vm.type("iptables -S FORWARD"), "its rule", 120))
    check_traffic(site)


def test_traffic_takes_the_tunnels_when_the_router_is_on_another_host(site):
    site.as_client("netmuster host drain host1")

    assert "qrouter" not in site.vms["host1"].type("ip netns")
    check_traffic(site)
    check_other_work(site)
    check_hosts(site)
