"""A fleet that the last release made is converted while one of its hosts still runs that release."""

import sys

import pytest

from netmuster.client.waiting import wait_for
from tests.support.encryption import ENCRYPTED, WITH_MARKER, await_end_of_change, restart_server_with, tapped, tunnels
from tests.support.history import RELEASE
from tests.support.lab import running_site
from tests.upgrade import release

pytestmark = pytest.mark.slow


def test_a_conversion_waits_for_a_host_of_the_last_release_and_loses_no_packet(tmp_path):
    with running_site(tmp_path / "lab", hosts=2, python=release.install(RELEASE, tmp_path / "release")) as site:
        network = site.network(network={"mtu": 1390})
        site.guest("alice", "host1", network)
        bob = site.guest("bob", "host2", network)
        with site.lab.changing() as layout:
            layout.python = sys.executable

        def upgrade(host):
            site.fault(host, "kill")
            site.heal(host)

        with site.pinging("alice", bob) as lost:
            restart_server_with(site, ENCRYPTED)
            upgrade("host1")
            wait_for(lambda: tunnels(site)["waiting_for"] == ["host2 must be upgraded."], "host1 to be ready")
            upgrade("host2")
            await_end_of_change(site)
        assert lost == []
        with tapped(site, "host1") as seen:
            assert site.reaches("alice", bob, *WITH_MARKER)
        assert seen == {"udp 4786"}
