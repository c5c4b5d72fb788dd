"""All three rotations under traffic, by the real commands and over real TLS, with hosts that miss them."""

import json

import pytest

from netmuster.agent.runtime import identity
from netmuster.client.waiting import wait_for
from netmuster.lab import processes
from tests.support.encryption import ENCRYPTED, await_end_of_change

pytestmark = pytest.mark.slow


def test_no_rotation_loses_a_packet_or_a_host(start_site):
    site = start_site(ENCRYPTED)
    public, network, layout = site.public_network(), site.network(), site.lab.layout
    router = site.router(network, gateway=public, on="host2")
    site.guest("alice", "host1", network)
    bob = site.guest("bob", "host3", network)
    floating = site.floating_ip(public, "alice")["floating_ip_address"]
    site.await_reach("outside", floating)
    site.await_reach("alice", bob)

    def netmuster(*arguments):
        return site.out("host1", "netmuster", *arguments)

    def kept(host):
        return identity.load(layout.path(host, "identity.json"), identity.Identity)

    def trusted(host):
        return json.loads(layout.path(host, "server.json").read_text())["ca"]

    def join_again(host, token, forgetting=None):
        contact = json.loads(layout.path(host, "server.json").read_text())
        identity.save(layout.path(host, "server.json"), contact | (forgetting or {}))
        processes.start_agent(layout, host, token.strip())
        site.lab.wait_until_in_sync(host)

    before, first_ca = {host: kept(host) for host in layout.hosts}, trusted("host3")
    tunnel_keys = {host["wireguard_key"] for host in site.api.list("hosts")}
    first_token = layout.path("token").read_text()
    with site.pinging("alice", bob) as over_a_tunnel, site.pinging("outside", floating) as through_a_router:
        assert "All tunnels have new keys" in netmuster("rotate", "host", "host1", "host2")
        site.fault("host3", "kill")
        netmuster("rotate", "token-key")
        netmuster("rotate", "ca")
        site.fault("host1", "kill")
        join_again("host1", netmuster("token", "create"), {"ca": None})  # It pins the next CA, and the old signs.
        assert "CA is now" in netmuster("rotate", "ca", "--grace", "0")
        assert "have ended" in netmuster("rotate", "token-key", "--now")
        assert "dropped the old CA: host3." in netmuster("rotate", "ca", "--now")

        assert trusted("host3") == first_ca
        site.heal("host3")  # Two CAs behind.
        site.fault("host3", "kill")
        revoked = site.run("host1", "netmuster", "rotate", "host", "host3", "--now", check=False)
        assert (revoked.returncode, "goes on by itself" in revoked.stdout) == (1, True)  # Its WireGuard key counts.
        token = revoked.stdout.partition("--join ")[2].split()[0]
        site.restart("host3")
        wait_for(lambda: "was revoked" in processes.last_words(layout, "host3"), "the old key to be refused")
        wait_for(lambda: not processes.process_of(layout, "host3"), "the agent to end")
        join_again("host3", token)
        site.fault("host2", "kill")
        join_again("host2", first_token, {"used_tokens": []})  # As one of the first release, under its unit.
        site.fault("server", "kill")  # So that each makes a new link, with what it has kept.
        site.heal("server")
        await_end_of_change(site)
        site.await_calm()

    assert (over_a_tunnel, through_a_router, site.where(router)) == ([], [], "host2")
    for host in layout.hosts:
        assert site.host(host)["public_key"] == kept(host).public_key.hex() != before[host].public_key.hex()
        assert trusted(host) == layout.path("server", "ca.pem").read_text() != first_ca
    assert tunnel_keys.isdisjoint(host["wireguard_key"] for host in site.api.list("hosts"))
    assert site.api.call("GET", "/status")["status"]["warnings"] == []


def test_a_host_that_had_only_missed_the_server_says_so_when_it_no_longer_trusts_it(start_site, tmp_path):
    site = start_site(hosts=1)
    folder, log = site.lab.layout.path("server"), site.lab.layout.path("host1.log")
    site.db("backup", tmp_path / "backup")
    new = site.api.create("rotations", key="ca", now=True)["ca"]["ca_file"]
    contact = site.lab.layout.path("host1", "server.json")
    wait_for(lambda: json.loads(contact.read_text())["ca"] == new, "the host to trust the new CA alone")

    site.fault("server", "kill")
    wait_for(lambda: "Connection refused" in log.read_text(), "the host to miss the server")
    for each in folder.glob("netmuster.db*"):
        each.unlink()
    site.db("restore", tmp_path / "backup")
    site.restart("server")

    wait_for(lambda: "certificate verify failed" in log.read_text(), "the new cause")
