"""Run in a VM: 1,500 ports are taken over and hear a broadcast, while the kernel's queue holds only 1,000 frames."""

from pathlib import Path

from msgspec.structs import replace

from netmuster.agent.linux import frames
from netmuster.client.waiting import wait_for
from tests.support.crowded_host import CrowdedHost, device_of, gateway
from tests.support.own_network import in_own_network

PORTS = [gateway(n) for n in range(1500)]


def dropped():
    return sum(int(line.split()[1], 16) for line in Path("/proc/net/softnet_stat").read_text().splitlines())


def main():
    assert Path("/proc/sys/net/core/netdev_max_backlog").read_text() == "1000\n"
    before = dropped()
    check()
    assert dropped() == before


@in_own_network
def check():
    host = CrowdedHost()
    assert host.serve([replace(each, standby_for="another") for each in PORTS]) == []
    assert host.serve([replace(each, claims=("ab" * 16,)) for each in PORTS]) == []
    assert all(map(host.answers, PORTS[::10]))  # Each answer takes one of the 1,024 neighbours.
    assert host.copies(frames.announcements(gateway(2000)), PORTS[-1]).keys() >= set(map(device_of, PORTS))

    host.wire.send(*frames.claims(PORTS[-1], [PORTS[-1].token]))
    assert wait_for(host.fenced, "the claim") == [device_of(PORTS[-1])]


if __name__ == "__main__":
    main()
