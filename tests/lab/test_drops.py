"""The counts of dropped packets in the API, held to the packets that were sent."""

import json
import sys
from contextlib import suppress

import pytest

from netmuster.client.waiting import TimedOut, wait_for
from tests.support.tenants import Tenant, udp

pytestmark = pytest.mark.slow

RULES, POLICIES, GROUPS = (f"fwaas/firewall_{name}" for name in ("rules", "policies", "groups"))
SIZE = 128  # Of each IP packet.
_SEND = """
import socket, sys
source, target, port, count = sys.argv[1:]
wire = socket.socket(type=socket.SOCK_DGRAM)
wire.bind((source, 0))
for _ in range(int(count)):
    wire.sendto(bytes(100), (target, int(port)))
"""


def test_ports_and_rules_count_their_drops_through_changes_restarts_and_a_failover(start_site):
    site = start_site("[agent]\ndrop_report_interval = 0.1\n", hosts=2)
    api, tenant = site.api, Tenant(site)
    near, far = tenant.network("10.1.0.0/24"), tenant.network("10.2.0.0/24")
    router = site.router(near, far, on="host1")
    out = tenant.group({"protocol": "icmp", "direction": "egress"}, egress=False)
    tenant.rule(out, direction="egress", **udp(1, port_range_max=99))
    source = tenant.guest("client", "host2", near, [out])
    target = tenant.guest("target", "host2", far, [tenant.group({"protocol": "icmp"})])
    for name in tenant.ports:  # Or its own chatter would be counted too.
        site.run(name, "sysctl", "net.ipv6.conf.eth0.disable_ipv6=1")
    site.run("client", "ip", "address", "add", "192.0.2.9/32", "dev", "eth0")
    deny, reject, allow = (
        api.create(RULES, name=action, action=action, protocol="udp", destination_port=port)["id"]
        for action, port in (("deny", "1"), ("reject", "2"), ("allow", "3"))
    )
    ping = api.create(RULES, action="allow", protocol="icmp")["id"]
    policy = api.create(POLICIES, firewall_rules=[deny, reject, allow, ping])["id"]
    (port,) = api.list("ports", network_id=far["id"], device_id=router["id"])
    group = api.create(GROUPS, name="wall", ingress_firewall_policy_id=policy, ports=[port["id"]])["id"]
    site.await_calm()
    paths = {name: f"/ports/{it['id']}/drops" for name, it in tenant.ports.items()}
    paths["wall"] = f"/{GROUPS}/{group}/drops"
    # By where it is counted, the source and the port of a packet that is dropped there, and how many are sent.
    packets = {
        ("client", "port_security", "egress"): ("192.0.2.9", 3, 1),
        ("client", "security_groups", "egress"): (source, 100, 2),
        ("target", "security_groups", "ingress"): (source, 3, 3),
        ("wall", deny, "ingress"): (source, 1, 4),
        ("wall", reject, "ingress"): (source, 2, 5),
        ("wall", "firewall", "ingress"): (source, 4, 6),
    }

    def counts():
        return {
            (name, it.get("firewall_rule_id") or it["cause"], it["direction"]): (it["packets"], it["bytes"])
            for name, path in paths.items()
            for it in api.call("GET", path)["drops"]
            if it["packets"]
        }

    def send():
        site.await_reach("client", target)
        for address, port, count in packets.values():
            site.run("client", sys.executable, "-SIc", _SEND, address, target, port, count)

    def await_rounds(rounds):
        expected = {key: (rounds * count, rounds * count * SIZE) for key, (_, _, count) in packets.items()}
        with suppress(TimedOut):
            wait_for(lambda: counts() == expected, "the counts", 20)
        assert counts() == expected

    def traces():
        revisions = [it["revision_number"] for it in api.list("ports")]
        return revisions, api.call("GET", "/tasks")["last_id"], api.list("events")

    before = traces()
    send()
    await_rounds(1)
    assert traces() == before
    listed = site.out("host1", "ip", "netns", "exec", f"qrouter-{router['id']}", "nft", "list", "ruleset")
    assert all(id in listed for id in (f"chain ingress-policy-{policy}-group-{group}", deny, reject, f"rule {allow}"))

    api.update(POLICIES, policy, firewall_rules=[ping, allow, reject, deny])
    tenant.rule(out, **udp(53))
    site.settle()
    for host in ("host1", "host2"):
        site.fault(host, "freeze")  # So these packets are for its next run to count.
    send()
    for host in ("host1", "host2"):
        site.fault(host, "kill")
        site.restart(host)
    await_rounds(2)

    site.await_calm()
    assert site.where(router) == "host1"
    site.fault("host1", "power-off")
    api.update("hosts", site.host("host1")["id"], fenced=True)
    site.run("host2", "nft", "delete table bridge netmuster-ports")  # Its counters start again.
    wait_for(lambda: "netmuster-ports" in site.out("host2", "nft", "list", "tables"), "the repair")
    send()
    await_rounds(3)

    shown = site.out("server", "netmuster", "drops", "wall").splitlines()
    assert shown[0] == f"Firewall group wall ({group}) has dropped 45 packets, of {45 * SIZE} bytes."
    assert [line.split()[2:4] for line in shown if line.startswith("deny ")] == [["ingress", "12"]]
    assert json.loads(site.out("server", "netmuster", "drops", reject, "--format", "json"))["packets"] == 15
    assert "port security    egress     3 " in site.out("server", "netmuster", "drops", "client")
