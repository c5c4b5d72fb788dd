"""`netmuster port plug` for root on a host, with no credentials."""

import json
import re
import sys
from pathlib import Path

import pytest

from netmuster.client.waiting import wait_for

pytestmark = pytest.mark.slow

_AS_NOBODY = """
import os, socket
os.chmod("/run/netmuster/agent.sock", 0o666)
os.setuid(65534)
with socket.socket(socket.AF_UNIX) as agent:
    agent.connect("/run/netmuster/agent.sock")
    agent.settimeout(20)
    print(agent.recv(100))
"""


def port(site, host, *arguments, check=True):
    bare = "env", "-u", "OS_CLOUD", "-u", "OS_CLIENT_CONFIG_FILE"
    return site.run(host, *bare, "netmuster", "port", *arguments, check=check)


def test_a_host_plugs_what_is_bound_to_it_and_nothing_else(start_site):
    site = start_site(hosts=2)
    network = site.network()
    site.router(network)
    for name, host in (("mine", "host1"), ("theirs", "host2"), ("nobodys", "")):
        site.api.create("ports", name=name, network_id=network["id"], **{"binding:host_id": host})
    (dhcp,) = site.api.list("ports", device_owner="network:dhcp")

    with site.background("host1", "unshare", "--net", "sleep", "100") as process:
        wait_for(lambda: process.name() == "sleep", "its namespace")
        pid = re.search(r"NSpid:.*\b(\d+)\n", Path(f"/proc/{process.pid}/status").read_text())[1]  # On its host.
        plugged = port(site, "host1", "plug", "mine", "--pid", pid, "--configure", "--format", "json")
        site.run("host1", "nsenter", "--net", f"--target={pid}", "ping", "-c1", "-W5", "10.0.0.1")
        assert "via 10.0.0.1" in site.out(
            "host1", "nsenter", "--net", f"--target={pid}", "ip", "route", "show", "default"
        )
        assert (json.loads(plugged.stdout)["device"], "10.0.0.2" in plugged.stderr) == ("eth0", True)
        port(site, "host1", "unplug", "mine")

    assert site.api.find("ports", "mine")["binding:host_id"] == "host1"
    for name in ("theirs", "nobodys", site.api.find("ports", "theirs")["id"]):
        assert "No port that is bound to host1" in port(site, "host1", "plug", name, "--tap", "t0", check=False).stderr
    assert port(site, dhcp["binding:host_id"], "plug", dhcp["id"], "--tap", "t0", check=False).returncode
    refused = port(site, "host1", "plug", "new", "--network", network["id"], "--netns", "new", check=False)
    assert "No network with hosts_may_attach" in refused.stderr
    assert site.out("host1", "stat", "-c", "%a %u", "/run/netmuster/agent.sock") == "600 0\n"
    assert site.out("host1", sys.executable, "-c", _AS_NOBODY) == "b''\n"


def test_a_host_makes_and_deletes_ports_of_its_own(start_site):
    site = start_site(hosts=1)
    network = site.network(network={"name": "blue"})
    site.run("server", "netmuster", "network", "open", "blue")
    group = site.api.create("security-groups", name="web")

    port(site, "host1", "plug", "job", "--network", "blue", "--netns", "job", "--configure", "--security-group", "web")
    for _ in range(2):
        port(site, "host1", "plug", "vm", "--network", "blue", "--tap", "vm0")

    job, vm = (site.api.find("ports", name) for name in ("job", "vm"))
    assert (job["project_id"], job["security_groups"]) == (network["project_id"], [group["id"]])
    site.run("host1", "ip", "netns", "exec", "job", "ping", "-c1", "-W1", "10.0.0.2")

    site.run("host1", "ip", "link", "del", "vm0")
    site.run("host1", "ip", "netns", "del", "job")
    wait_for(lambda: not site.api.list("ports", name="job"), "the namespace's port to be collected")
    port(site, "host1", "plug", "vm", "--network", "blue", "--tap", "vm0")
    assert site.api.find("ports", "vm")["id"] == vm["id"]

    site.run("server", "netmuster", "network", "close", "blue")
    assert port(site, "host1", "plug", "more", "--network", "blue", "--tap", "vm1", check=False).returncode
    port(site, "host1", "unplug", "vm")
    assert (site.api.list("ports", name="vm"), "vm0" in site.links("host1")) == ([], False)
