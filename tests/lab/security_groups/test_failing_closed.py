"""Whatever goes wrong on a host, a guest gets nothing that its groups forbid."""

import os
import re
import shutil
import socket

import pytest

from netmuster.client.waiting import wait_for
from netmuster.lab import machines
from tests.support.sockets import SILENCE, Calls, received, socket_in
from tests.support.tenants import Tenant, tcp, udp

pytestmark = pytest.mark.slow


def test_a_dead_agent_leaves_the_rules_in_force_and_a_live_one_restores_them(start_site):
    site = start_site(hosts=1)
    tenant = Tenant(site)
    network = tenant.network()
    tenant.guest("client", "host1", network)
    web = tenant.guest("web", "host1", network, [tenant.group(tcp(80), egress=False)])
    site.settle()

    def ruleset():
        return sorted(site.out("host1", "nft", "--terse", "--stateless", "list", "ruleset").splitlines())

    with Calls(site) as calls:
        call, loaded = calls.open("client", "web", web, 80), ruleset()
        for damage in ("flush ruleset", "flush table bridge netmuster-security-groups"):
            site.run("host1", "nft", damage)
            wait_for(lambda: ruleset() == loaded, "the repair")
            assert (call.works(), calls.attempt("client", "web", web, 22)) == (True, None)
        site.fault("host1", "kill")
        assert (calls.open("client", "web", web, 80).works(), calls.attempt("client", "web", web, 22)) == (True, None)
        site.heal("host1")

    for port in tenant.ports.values():
        site.api.delete("ports", port["id"])
    site.settle()
    assert re.findall("groups|connections|flows", site.out("host1", "nft", "list", "tables")) == []


def test_a_tap_that_a_hypervisor_puts_on_the_bridge_waits_for_its_rules(start_site):
    site = start_site(hosts=1)
    tenant = Tenant(site)
    network = tenant.network()
    target = tenant.guest("target", "host1", network, [tenant.group({"protocol": "icmp"})])
    site.settle()
    site.fault("host1", "kill")

    tenant.guest("early", "host1", network)
    site.lab.machine("host1").ip(f"link set dev {tenant.tap('early')} master brq{network['id'][:11]} up")

    assert (site.reaches("early", target), tenant.status("early")) == (False, "DOWN")
    site.heal("host1")
    site.await_reach("early", target)
    assert tenant.status("early") == "ACTIVE"


@pytest.fixture
def broken(tmp_path, monkeypatch):
    """While this file exists, the hosts' nft loads nothing into the table of groups."""
    flag, nft = tmp_path / "broken", tmp_path / "bin/nft"
    nft.parent.mkdir()
    real = shutil.which("nft", path=machines.SEARCH_PATH)
    nft.write_text(
        f'#!/bin/sh\n[ -e {flag} ] && [ "$1" = --file ] || exec {real} "$@"\n'
        f'script=$(cat); case "$script" in *"security-groups "*) echo No memory >&2; exit 1;; esac\n'
        f'echo "$script" | {real} "$@"\n'
    )
    nft.chmod(0o755)
    monkeypatch.setattr(machines, "SEARCH_PATH", f"{nft.parent}{os.pathsep}{machines.SEARCH_PATH}")
    return flag


def test_after_a_flush_guests_pass_nothing_until_their_rules_are_back(broken, start_site):
    site = start_site(hosts=1)
    tenant = Tenant(site)
    network = tenant.network()
    tenant.guest("client", "host1", network)
    web = tenant.guest("web", "host1", network, [tenant.group(tcp(80))])
    site.settle()

    with Calls(site) as calls:
        table = "bridge netmuster-security-groups"
        for damage, is_restarted in (("flush ruleset", True), (f"flush table {table}", False)):
            broken.touch()
            site.run("host1", "nft", damage)
            wait_for(lambda: "No memory" in " ".join(site.host("host1")["problems"]), "the repair to fail")
            assert [port for port in (22, 80) if calls.attempt("client", "web", web, port)] == []
            if is_restarted:
                site.fault("host1", "kill")
            broken.unlink()
            site.heal("host1")
            assert (calls.open("client", "web", web, 80).works(), calls.attempt("client", "web", web, 22)) == (
                True,
                None,
            )
            wait_for(lambda: not site.host("host1")["problems"], "the problem to end")

        # A new run has no rules to load until a server answers, and a restart of nftables.service flushes twice.
        for name in ("server", "host1"):
            site.fault(name, "kill")
        site.restart("host1")
        for _ in range(2):
            site.run("host1", "nft", "flush", "ruleset")
            wait_for(lambda: "stopgap" in site.out("host1", "nft", "list", "tables"), "the stopgap")
            assert not calls.attempt("client", "web", web, 22)
        site.heal("server")
        assert calls.open("client", "web", web, 80).works()


def test_rules_that_cannot_be_loaded_shut_only_the_ports_that_would_be_too_open(broken, start_site):
    site = start_site(hosts=1)
    tenant = Tenant(site)
    network, narrowing, steady = (
        tenant.network(),
        tenant.group({"protocol": "icmp"}),
        tenant.group({"protocol": "icmp"}),
    )
    rule = tenant.rule(narrowing, **tcp(22))
    addresses = {
        name: tenant.guest(name, "host1", network, [group])
        for name, group in {"a": steady, "b": steady, "narrowed": narrowing}.items()
    }
    site.settle()
    site.await_reach("a", addresses["narrowed"])

    broken.touch()
    site.api.delete("security-group-rules", rule)
    addresses["new"] = tenant.guest("new", "host1", network, [steady])
    expected = {"a": "ACTIVE", "b": "ACTIVE", "narrowed": "ERROR", "new": "ERROR"}
    wait_for(lambda: {name: tenant.status(name) for name in expected} == expected, "two ports to be shut")
    assert [name for name in ("b", "narrowed", "new") if site.reaches("a", addresses[name])] == ["b"]
    assert "No memory" in site.api.show("ports", tenant.ports["new"]["id"])["status_description"]
    assert "No memory" in " ".join(site.host("host1")["problems"])

    broken.unlink()
    for name in ("narrowed", "new"):
        site.await_reach("a", addresses[name])
    wait_for(lambda: {tenant.status(name) for name in expected} == {"ACTIVE"}, "all to be open again")


def flood(site, sender, receiver, address):
    """Returns how many of 1,000 connections came about."""
    with socket_in(site, receiver, type=socket.SOCK_DGRAM) as into:
        into.bind(("", 9))
        count = 0
        for n in range(1000):
            with socket_in(site, sender, type=socket.SOCK_DGRAM) as out:
                out.bind(("", 10_000 + n))
                out.sendto(b"?", (address, 9))
            count += len(received(into, 20 if n == 0 else 0))
        while received(into, SILENCE):
            count += 1
    return count


def test_one_project_cannot_fill_the_table_of_connections(start_site):
    site = start_site("[securitygroup]\nconnections_per_project = 200", hosts=2)
    greedy, careless, other = (Tenant(site, name) for name in ("greedy", "careless", "other"))
    everything = {"ethertype": "IPv4"}, {"ethertype": "IPv6"}
    for name, tenant, rules in (
        ("greedy", greedy, [udp(9)]),
        ("open", careless, everything),
        ("other", other, [tcp(80)]),
    ):
        network, group = tenant.network(), tenant.group(*rules)
        tenant.guest(name, "host1", network, [group], "10.0.0.11")
        tenant.guest(f"{name}-peer", "host2", network, [group], "10.0.0.12")
    site.settle()

    def entries():
        return sum("zone=" in line for line in site.out("host1", "conntrack", "-L", "-p", "udp").splitlines())

    assert 180 <= flood(site, "greedy", "greedy-peer", "10.0.0.12") <= 200
    assert (
        180 <= flood(site, "greedy-peer", "greedy", "10.0.0.11") <= 200
    )  # What is opened to it has a budget of its own.
    assert flood(site, "open", "open-peer", "10.0.0.12") == 1000  # It needs no tracking, and loses only that.
    assert entries() <= 3 * 200 + 1

    # To be tracked otherwise for a moment, or not at all, gives no new budget.
    usual = greedy.ports["greedy"]["security_groups"]
    for groups in ([greedy.group(*everything)], [greedy.group(stateful=False)], usual):
        for name in greedy.ports:
            greedy.change(name, security_groups=groups)
    with socket_in(site, "greedy", type=socket.SOCK_DGRAM) as out:
        for port in range(100, 400):
            out.sendto(b"?", ("10.0.0.12", port))
    assert entries() <= 3 * 200 + 1
    with Calls(site) as calls:
        assert calls.open("other", "other-peer", "10.0.0.12", 80).works()

    for tenant in (greedy, careless):
        for port in tenant.ports.values():
            site.api.delete("ports", port["id"])
    site.settle()
    assert entries() == 0
