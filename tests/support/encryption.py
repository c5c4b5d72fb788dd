"""Verbs for tests of encrypted tunnels in the lab."""

import json
import subprocess
import sys
from contextlib import contextmanager

from netmuster.client.waiting import wait_for
from tests.support import wiretap

ENCRYPTED = "[MIDONET]\ntunnel_encryption = wireguard\n"
WITH_MARKER = "-p", wiretap.MARKER.hex()
WIREGUARD = {"udp 4786", "udp 4787"}


@contextmanager
def tapped(site, *hosts):
    """Yields a set that afterwards holds the kinds of packet that these hosts' cables have carried."""
    command = site.lab.layout.switch.command(sys.executable, "-P", wiretap.__file__, *(f"{it}-eth0" for it in hosts))
    seen = set()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as tap:
        assert tap.stdout.readline() == "ready\n"
        yield seen
        seen.update(json.loads(tap.communicate()[0]))


def count(site, name, match):
    """Returns a function that says how many such packets have come in since."""
    site.run(name, "nft", f"table ip watch {{ chain in {{ type filter hook input priority 9; {match} counter; }}; }}")
    return lambda: int(site.out(name, "nft", "list", "table", "ip", "watch").partition("packets ")[2].split()[0])


def tunnels(site):
    return site.api.call("GET", "/status")["status"]["tunnels"]


def await_end_of_change(site, timeout=30):
    wait_for(lambda: not tunnels(site)["under_way"], "the tunnels' change to end", timeout)
    site.settle()


def restart_server_with(site, settings):
    """It does not wait for the hosts."""
    with site.lab.layout.path("changed.ini").open("w") as file, site.lab.changing() as layout:
        file.write(settings)
        layout.config_files["server"] = [*layout.config_files["server"], file.name]
    site.fault("server", "kill")
    site.heal("server")


def wireguard_peers(site, host):
    return {line.split()[1] for line in site.out(host, "wg", "show", "all", "peers").splitlines()}


def wireguard_devices(site, host):
    return [name for name in site.links(host) if name.startswith("netmuster-wg")]
