"""A port is wired on a second host before its guest moves there."""

import sys

import pytest

from netmuster.client.waiting import wait_for
from tests.support import hypervisor
from tests.support.tenants import Tenant

pytestmark = pytest.mark.slow

HOSTS = "host1", "host2", "host3"
FLAT = {"provider:network_type": "flat", "provider:physical_network": "public"}


@pytest.mark.parametrize("kind", [{}, FLAT], ids=["overlay", "flat"])
def test_traffic_stays_until_the_binding_is_activated_or_the_guest_announces_itself(site, tmp_path, kind):
    tenant, control = Tenant(site), tmp_path / "vm"
    network = tenant.network("10.0.0.0/24", **kind)
    for host in HOSTS:
        tenant.guest(f"beside-{host}", host, network)
    tenant.guest("stranger", "host2", network, groups=[tenant.group()])
    port = site.api.create("ports", name="vm", network_id=network["id"])
    address, tap, path = port["fixed_ips"][0]["ip_address"], f"tap{port['id'][:11]}", f"/ports/{port['id']}/bindings"
    program = sys.executable, "-IS", hypervisor.__file__, control

    def wire(host, *options):
        site.run("server", "netmuster", "port", "bind", "vm", host, *options)
        site.run(host, "ip", "tuntap", "add", tap, "mode", "tap")
        wait_for(lambda: "UP" in site.links(host)[tap]["flags"], "the tap to be wired")
        site.settle()

    def attach(host, *incoming):
        site.run(host, *program, "vm", port["mac_address"], network["mtu"], tap, *incoming)

    def move_to(host, announces):
        attach(host, "incoming")
        hypervisor.resume(control, port["mac_address"], announces)

    def bindings():
        return {each["host"]: each["status"] for each in site.api.call("GET", path)["bindings"]}

    def check_who_reaches_it():
        for host in HOSTS:
            site.await_reach(f"beside-{host}", address)
        assert not site.reaches("stranger", address)

    with site.background("server", *program):
        wait_for(control.exists, "the hypervisor")
        wire("host1")
        attach("host1")
        site.run("server", "ip", "-netns", "guest-vm", "address", "add", f"{address}/24", "dev", "eth0")
        check_who_reaches_it()

        with site.pinging("beside-host2", address) as near, site.pinging("beside-host3", address) as far:
            wire("host2", "--inactive")
        assert (near, far) == ([], [])

        move_to("host2", announces=False)
        site.settle()
        assert bindings() == {"host1": "ACTIVE", "host2": "INACTIVE"}
        site.run("server", "netmuster", "port", "bind", "vm", "host2")
        check_who_reaches_it()

        move_to("host1", announces=True)
        check_who_reaches_it()
        assert bindings() == {"host1": "ACTIVE", "host2": "INACTIVE"}

        site.run("server", "netmuster", "port", "unbind", "vm", "host2")
        site.settle()
        assert "master" not in site.links("host2")[tap]
        check_who_reaches_it()
