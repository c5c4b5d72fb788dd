import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from netmuster.agent.linux.programs import locate
from netmuster.client.waiting import wait_for
from netmuster.lab import guests

pytestmark = pytest.mark.slow


def stand_in(site, host, program, script):
    """On that host alone, the script runs first whenever the program is called."""
    wrapper = f'#!/bin/sh\n{script}\nexec /run/real/{program} "$@"\n'
    steps = 'cd /run && mkdir real && cp "$0" real && cat > wrapper && chmod +x wrapper && mount --bind wrapper "$0"'
    site.run(host, "sh", "-c", steps, locate(program), input=wrapper)


def await_host(site, name, key, words):
    return wait_for(lambda: words in str((it := site.host(name))[key]) and it, f"{words!r} in {name}'s {key}")


def test_a_host_whose_dnsmasq_fails_gets_no_new_work_and_its_standby_takes_over(site):
    stand_in(site, "host1", "dnsmasq", "echo out of order >&2; exit 1")
    first = site.network()

    host = await_host(site, "host1", "problems", "out of order")
    assert (host["alive"], host["healthy"]) == (True, False)
    wait_for(lambda: (site.where(first), site.standby(first)) == ("host2", "host1"), "the standby to take over")
    await_host(site, "host1", "problems", "out of order")
    assert "host1" not in {site.where(site.network()) for _ in range(4)}

    assert site.guest("guest", "host3", first)


def test_a_small_mtu_is_found_by_the_probes(site):
    site.run("host1", "ip", "link", "set", "dev", "eth0", "mtu", "1400")

    await_host(site, "host1", "problems", "host2 and host3 cannot reach it at the full MTU")
    assert site.host("host2")["healthy"]
    assert site.where(site.network()) == "host2"

    site.run("host1", "ip", "link", "set", "dev", "eth0", "mtu", "1500")
    site.await_calm()


def test_a_slow_agent_shows_its_progress_and_a_hung_one_is_stuck(start_site):
    site = start_site("[DEFAULT]\nreport_interval = 0.2\n", hosts=1)
    stand_in(site, "host1", "dnsmasq", "sleep 0.4; for n in $(seq 600); do [ -e /run/hang ] && sleep 0.1; done")
    for _ in range(40):
        site.network()

    first = await_host(site, "host1", "not_in_sync_reason", "left to build")["not_in_sync_reason"]
    wait_for(lambda: site.host("host1")["not_in_sync_reason"] != first, "progress")
    site.run("host1", "touch", "/run/hang")
    for _ in range(4):
        site.network()

    assert await_host(site, "host1", "not_in_sync_reason", "stuck")["alive"]
    site.run("host1", "rm", "/run/hang")
    site.await_calm()


def test_a_copied_state_folder_is_refused(start_site):
    site = start_site(hosts=2)
    site.fault("host2", "kill")
    shutil.copytree(site.lab.layout.path("host1"), copy := site.lab.layout.path("copy"))

    refused = site.run("host2", "netmuster", "agent", "--state-dir", copy, check=False)

    assert (refused.returncode, "state folder is a copy" in refused.stderr) == (1, True)
    assert site.host("host1")["alive"]


def test_ports_bound_at_once_while_a_peer_restarts_all_get_their_entries(start_site):
    site = start_site(hosts=2)
    network = site.network(enable_dhcp=False)
    ports = [site.api.create("ports", network_id=network["id"]) for _ in range(6)]
    guests.plug_guest(site.lab, "peer", "host1", ports[0], 1450)

    site.fault("host1", "kill")
    site.restart("host1")
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda port: site.api.update("ports", port["id"], **{"binding:host_id": "host2"}), ports[1:]))
    site.await_calm()

    entries = site.out("host1", "bridge", "fdb", "show", "dev", f"vxlan-{network['provider:segmentation_id']}")
    remote = {line.split()[0] for line in entries.splitlines() if "dst 198.19.0.12" in line}
    assert remote == {"00:00:00:00:00:00", *(port["mac_address"] for port in ports[1:])}


def test_a_drain_that_cannot_copy_connections_waits_and_says_why(site):
    router = site.router(site.network(enable_dhcp=False), on="host1")
    stand_in(site, "host1", "conntrack", "echo out of order >&2; exit 1")

    id = site.api.create("relocations", kind="drain", host_id=site.host("host1")["id"])["id"]

    reason = wait_for(lambda: site.api.show("relocations", id)["status_description"], "the reason")
    assert "host1 has yet to copy the connections" in reason
    assert "out of order" in reason
    assert site.where(router) == "host1"


def test_an_uplink_that_is_cut_and_mended_leaves_events_and_log_lines(start_site):
    def log(name):
        return site.lab.layout.path(f"{name}.log").read_text()

    site = start_site(hosts=1)
    site.fault("host1", "cut-uplink")
    await_host(site, "host1", "problems", "no carrier")
    wait_for(lambda: "uplink of the physical network public is dead" in log("host1"), "the agent's line")
    site.heal("host1")
    site.await_calm()

    _, _, came, went = site.api.list("events", host="host1")
    assert (came["kind"], went["kind"]) == ("problem", "resolution")
    for event in (came, went):
        assert "no carrier on the physical network public" in event["message"]
        assert log("server").count(event["message"]) == 1
    wait_for(lambda: "uplink of the physical network public works again" in log("host1"), "the agent's line")
