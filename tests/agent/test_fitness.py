import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from netmuster.agent.fitness import limits, versions
from netmuster.agent.fitness.limits import Limits
from netmuster.agent.linux import inheritance, netns
from netmuster.agent.linux.programs import batch
from tests.support.own_network import in_own_network

SHIPPED = Path(__file__).parents[2] / "deploy/90-netmuster.conf"
STOCK = {
    "net.ipv4.neigh.default.gc_thresh3": 1024,
    "net.ipv6.neigh.default.gc_thresh3": 1024,
    "net.core.netdev_max_backlog": 1000,
    "net.netfilter.nf_conntrack_max": 65536,
    "fs.inotify.max_user_instances": 128,
}


def fill(proc, sysctls=STOCK, arp=0, ndisc=0, connections=0):
    files = {f"sys/{key.replace('.', '/')}": value for key, value in sysctls.items()}
    files["sys/net/netfilter/nf_conntrack_count"] = connections
    for name, count in (("arp_cache", arp), ("ndisc_cache", ndisc)):
        files[f"net/stat/{name}"] = f"entries  allocs\n{count:08x} 00003133\n{count:08x} 000031cf"
    for name, text in files.items():
        (proc / name).parent.mkdir(parents=True, exist_ok=True)
        (proc / name).write_text(f"{text}\n")
    return proc


def named(findings):
    return [key for each in findings for key in STOCK if key in each.detail]


def test_the_shipped_file_raises_each_limit_that_is_low_on_a_stock_kernel(tmp_path):
    shipped = {key: int(value) for key, value in re.findall(r"^(\S+) = (\d+)$", SHIPPED.read_text(), re.MULTILINE)}

    assert named(Limits(fill(tmp_path)).low()) == list(STOCK)
    assert named(Limits(fill(tmp_path, shipped)).low()) == []
    assert {each.sysctl: each.advised for each in limits.ALL}.items() <= shipped.items()


@pytest.mark.parametrize(
    ("use", "ports", "near"),
    [
        ({"arp": 819, "ndisc": 819, "connections": 52_000}, 799, None),
        ({"arp": 820}, 0, "net.ipv4.neigh.default.gc_thresh3"),
        ({"ndisc": 820}, 0, "net.ipv6.neigh.default.gc_thresh3"),
        ({"connections": 53_000}, 0, "net.netfilter.nf_conntrack_max"),
        ({}, 800, "net.core.netdev_max_backlog"),
    ],
)
def test_a_limit_is_named_when_four_fifths_of_it_are_used(tmp_path, use, ports, near):
    devices = dict.fromkeys(range(ports), SimpleNamespace(master="br0"))
    assert named(Limits(fill(tmp_path, **use)).near(devices)) == [near] * bool(near)


def test_a_host_that_hovers_at_a_limit_says_one_thing(tmp_path):
    watched, said = Limits(tmp_path), []
    for count in (800, 830, 800, 900, 700):
        fill(tmp_path, arp=count)
        said.append(watched.near({}))
    assert said == [[], *[said[1]] * 3, []]
    assert said[1]


@pytest.mark.slow
@pytest.mark.parametrize(("allowed", "is_near"), [(4, True), (64, False)])
def test_the_last_inotify_instances_are_noticed(allowed, is_near):
    asking = "from netmuster.agent.fitness.limits import Limits; print(Limits().near({}))"
    script = f'echo {allowed} > /proc/sys/user/max_inotify_instances && exec "$0" -c "{asking}"'
    said = subprocess.check_output(["unshare", "--user", "--map-root-user", "sh", "-c", script, sys.executable])
    assert (b"inotify" in said) is is_near


@pytest.mark.parametrize(
    ("printed", "faults"),
    [
        ({"nft": "nftables v1.0.2 (Lester Gooch)"}, ["nft is 1.0.2, and 1.0.6 or later is needed. Upgrade it."]),
        ({"nft": "nftables v1.0.10 (Old Doc Yak)", "haproxy": "HAProxy version 2.10.1-1 2026/10/17"}, []),
        ({"uname": "5.4.0-150-generic"}, ["Linux is 5.4.0, and 5.10 or later is needed. Upgrade it."]),
        (
            {"ip": "ip utility, iproute2-5.15.0, libbpf 0.5.0"},
            ["ip is 5.15.0, and 5.18 or later is needed. Upgrade it."],
        ),
        ({"haproxy": "HAProxy version 2.4.22"}, ["haproxy is 2.4.22, and 2.6 or later is needed. Upgrade it."]),
    ],
)
def test_a_program_that_is_too_old_is_named(printed, faults):
    with mock.patch.object(versions.programs, "run", lambda program, *_: printed.get(program, "99.0")):
        assert [it.detail for it in versions.check({"haproxy -v": "2.6"}) if it.result == "fault"] == faults


@in_own_network
def test_a_namespace_loses_what_it_inherited_and_keeps_what_its_owner_sets():
    def values(name):
        return [
            Path(f"/proc/sys/net/ipv4/conf/{it}/{name}").read_text().strip() for it in ("all", "default", "new", "old")
        ]

    names = "rp_filter", "route_localnet", "forwarding", "arp_ignore"
    netns.set_sysctls({f"ipv4/conf/{each}/{name}": "1" for each in ("all", "default") for name in names})
    batch("ip", ["link add name old type veth peer name new", "address add 10.0.0.1/24 dev old"])

    inheritance.undo(["ipv4/ip_forward", "ipv4/conf/all/arp_ignore"], ["old", "new"])
    assert ["".join(values(name)) for name in names] == ["0000", "0000", "1111", "1000"]
    inheritance.undo([], ["old", "new"])
    assert values("forwarding") == ["0"] * 4
