"""Builders of the host's own, and builds that are slow while the world moves on."""

from pathlib import Path

import pytest

from netmuster.client.waiting import wait_for
from netmuster.lab import guests
from tests.lab.test_failover import Edge
from tests.lab.test_health import stand_in
from tests.lab.test_outside_extensions import declare
from tests.support import beacons

pytestmark = pytest.mark.slow

# Waits for as long as a file is there, after saying so in another.
_PAUSE = "touch /run/at-{0}; for n in $(seq 1200); do [ -e /run/hold-{0} ] || break; sleep 0.05; done"
_PAUSING_IP = f"""
case "$*" in *-batch*) lines=$(cat) ;; *) exec /run/real/ip "$@" ;; esac
case "$lines" in *"link add name qrh"*) {_PAUSE.format("outside")} ;; esac
case "$lines" in *"address replace"*) {_PAUSE.format("inside")} ;; esac
echo "$lines" | /run/real/ip "$@"; exit
"""


def await_file(site, host, path):
    wait_for(lambda: site.run(host, "test", "-e", path, check=False).returncode == 0, path)


def test_an_add_on_s_builder_builds_adds_to_dhcp_and_is_cleaned_up(start_site, tmp_path, monkeypatch):
    declare(tmp_path, beacons.ENTRY_POINTS)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{Path(__file__).parents[2]}")
    site = start_site("[agent]\nextensions = beacons\n", hosts=1)
    network = site.network()
    own = [{"opt_name": "tftp-server", "opt_value": "the-port-s"}]
    port = site.api.create("ports", network_id=network["id"], extra_dhcp_opts=own)
    guests.plug_guest(site.lab, "alice", "host1", port, network["mtu"])

    guests.start_dhcp_client(site.lab, "alice")

    lease = guests.lease_of(site.lab, "alice")
    assert (lease["bootfile"], lease["tftp"], lease["router"]) == (beacons.ODD_TEXT, "the-port-s", "10.0.0.1")
    assert lease["staticroutes"] == "192.0.2.254/32 10.0.0.9 0.0.0.0/0 10.0.0.1"
    answer = site.out("alice", "busybox", "nslookup", "-type=a", "beacon.example", lease["dns"])
    assert ("10.0.0.9" in answer, "10.0.0.66" in answer) == (True, False)
    assert "beacon.example" in site.out("alice", "busybox", "nslookup", "10.0.0.9", lease["dns"])

    assert f"beacon{network['id'][:8]}" in site.links("host1")
    site.fault("host1", "kill")
    site.run("host1", "netmuster", "agent", "cleanup", "--state-dir", site.lab.layout.path("host1"))
    assert not [name for name in site.links("host1") if name.startswith("beacon")]


def test_a_takeover_does_not_wait_for_a_build_that_hangs(site):
    edge = Edge(site)
    site.run("host2", "touch", "/run/hold-dnsmasq")
    stand_in(site, "host2", "dnsmasq", _PAUSE.format("dnsmasq"))
    other, agent = site.api.create("networks"), site.agent("host2", "DHCP agent")
    site.api.call("POST", f"/agents/{agent['id']}/dhcp-networks", {"network_id": other["id"]})
    site.api.create("subnets", network_id=other["id"], cidr="10.1.0.0/24", ip_version=4)
    await_file(site, "host2", "/run/at-dnsmasq")

    site.fault("host1", "power-off")

    edge.await_takeover()
    wait_for(lambda: "has not been done" in str([site.api.call("GET", "/status"), site.host("host2")]), "its name")


def test_a_build_that_is_under_way_does_not_raise_a_port_that_has_left(start_site):
    site = start_site(hosts=2)
    network = site.network(enable_dhcp=False)
    site.api.create("ports", network_id=network["id"], **{"binding:host_id": "host1"})  # So that the bridge stays.
    router = site.router(on="host1")
    site.run("host1", "touch", "/run/hold-outside", "/run/hold-inside")
    stand_in(site, "host1", "ip", _PAUSING_IP)
    port_id = site.api.call(
        "PUT", f"/routers/{router['id']}/add_router_interface", {"subnet_id": network["subnet"]["id"]}
    )["port_id"]
    await_file(site, "host1", "/run/at-outside")

    old, new = (site.agent(host, "L3 agent")["id"] for host in ("host1", "host2"))
    site.api.call("DELETE", f"/agents/{old}/l3-routers/{router['id']}")
    site.api.call("POST", f"/agents/{new}/l3-routers", {"router_id": router["id"]})
    wait_for(lambda: site.api.show("agents", old)["configurations"]["routers"] == 0, "host1 to hear of the move")
    site.run("host1", "rm", "/run/hold-outside")

    await_file(site, "host1", "/run/at-inside")
    assert "UP" not in site.links("host1")[f"qrh{port_id[:11]}"]["flags"]
    site.run("host1", "rm", "/run/hold-inside")
    site.await_calm()
