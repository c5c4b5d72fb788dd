"""Hosts whose kernel has neither GRE nor VLANs. `ip` is made to say so, since this machine's may have both."""

import os

import pytest

from netmuster.agent.linux.programs import locate
from netmuster.client.waiting import wait_for
from netmuster.lab import machines
from netmuster.model.agents import L2_AGENT

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _without_drivers(tmp_path, monkeypatch):
    # The kernel's own answer, to a kind of device that no kernel has.
    (tmp_path / "ip").write_text(
        f'#!/bin/sh\ncase "$*" in *"type gretap" | *"type vlan") set -- link add type absent; esac\n'
        f'exec {locate("ip")} "$@"\n'
    )
    (tmp_path / "ip").chmod(0o755)
    monkeypatch.setattr(machines, "SEARCH_PATH", f"{tmp_path}{os.pathsep}{machines.SEARCH_PATH}")


def test_hosts_without_gre_say_so_and_keep_their_traffic_on_vxlan(start_site, tmp_path):
    site = start_site("[MIDONET]\ntunnel_protocol = vxlan", hosts=2)
    network = site.network()
    site.guest("alice", "host1", network)
    bob = site.guest("bob", "host2", network)

    with site.pinging("alice", bob) as lost:
        (tmp_path / "all.ini").write_text("[MIDONET]\ntunnel_protocol = gre")
        site.fault("server", "kill")
        site.heal("server")
        site.lab.wait_until_in_sync()

    assert lost == []
    for host in site.api.list("hosts"):
        assert host["alive"]
        assert host["problems"] == [
            "tunnel protocol gre: This host's kernel has no GRE. Install or load its module, ip_gre."
        ]
        assert site.agent(host["name"], L2_AGENT.agent_type)["configurations"]["tunnel_types"] == ["vxlan"]
    assert site.reaches("alice", site.guest("carol", "host2", network))


def test_a_new_fleet_without_gre_falls_back_on_vxlan(start_site):
    site = start_site("[MIDONET]\ntunnel_protocol = gre", hosts=2)
    network = site.network()
    site.guest("alice", "host1", network)

    assert site.reaches("alice", site.guest("bob", "host2", network))


def test_a_host_without_vlans_names_the_module(start_site):
    site = start_site(hosts=1)
    vlan = {"provider:network_type": "vlan", "provider:physical_network": "public", "provider:segmentation_id": 100}
    network = site.network(network=vlan)

    wait_for(lambda: site.api.list("ports", network_id=network["id"], status="ERROR"), "the DHCP port's status")

    assert "no VLAN. Install or load its module, 8021q" in site.host("host1")["problems"][0]
    assert site.host("host1")["alive"]
