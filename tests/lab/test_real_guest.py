"""A qemu guest, with a kernel of its own, on a tap."""

import json
import re

import pytest

from netmuster.client.waiting import wait_for
from tests.support.small_guest import small_guest
from tests.support.vm import qemu_command

pytestmark = pytest.mark.slow


@pytest.mark.timeout(400)
def test_a_vm_on_a_tap_gets_its_lease_and_outlasts_an_agent_restart(start_site, tmp_path):
    qemu, console = qemu_command(*small_guest(tmp_path), "256M"), tmp_path / "console"
    site = start_site(hosts=2)
    network = site.network()
    site.guest("peer", "host2", network)
    port = site.api.create("ports", name="vm", network_id=network["id"])
    address = port["fixed_ips"][0]["ip_address"]

    plugged = json.loads(site.out("host1", "netmuster", "port", "plug", "vm", "--tap", "vm0", "--format", "json"))
    qemu += ["-netdev", f"tap,id=nic,ifname={plugged['device']},script=no,downscript=no"]
    qemu += ["-device", f"virtio-net-pci,netdev=nic,mac={plugged['mac_address']},romfile="]
    with console.open("w") as output, site.background("host1", *qemu, output=output) as vm:
        # A serial console gives a line a few characters at a time.
        wait_for(lambda: re.search("Leased.*\n", console.read_text()) or not vm.is_running(), "the lease", 180, 0.2)
        assert f"Leased {address}/24 with MTU 1450." in console.read_text()
        site.await_reach("peer", address, "-Mdo", "-s1422")

        with site.pinging("peer", address, interval=0.05) as lost:
            site.fault("host1", "kill")
            site.heal("host1")
            # A change that only the new agent can have applied.
            site.guest("neighbour", "host1", network)

        assert lost == []
        assert site.api.show("ports", port["id"])["status"] == "ACTIVE"
        site.await_reach("neighbour", address)
