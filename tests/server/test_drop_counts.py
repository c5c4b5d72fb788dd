"""What the server makes of hosts' reports of dropped packets, and who may read them."""

import time
from types import SimpleNamespace

from netmuster.model.drops import CALL
from netmuster.server.store.tables import drop_counts

RULES, POLICIES, GROUPS = (f"fwaas/firewall_{name}" for name in ("rules", "policies", "groups"))


def report(host, number, *counts, series="one"):
    """Returns the pause that the server asks for."""
    common = {"direction": "egress", "rule_id": None, "packets": 2, "bytes": 200}
    body = {"series": series, "number": number, "counts": [common | each for each in counts]}
    return host.simulated.link.calls(CALL, body).result()["pause"]


def packets(caller, collection, id):
    return caller.expect(200, "GET", f"/{collection}/{id}/drops")["packets"]


def test_a_port_s_counts_come_once_from_its_own_host_and_go_with_it(cloud, monkeypatch):
    (a, b), member, stranger = map(cloud.join, "ab"), cloud.member, cloud.account("member", "other")
    network = cloud.admin.create("networks", shared=True, project_id=stranger.project_id)
    id = member.create("ports", network_id=network["id"])["id"]
    cloud.admin.update("ports", id, {"binding:host_id": "a"})
    spoofed = {"cause": "port_security", "resource_id": id}
    senseless = [
        spoofed | it for it in ({"cause": "x"}, {"resource_id": "x"}, {"rule_id": id}, {"direction": "ingress"})
    ]

    for host, number, series in (
        (a, 1, "one"),
        (a, 2, "one"),
        (a, 2, "one"),
        (a, 1, "one"),
        (b, 9, "b"),
        (a, 1, "two"),
    ):
        report(host, number, spoofed, *senseless, series=series)

    first, *others = member.get(f"/ports/{id}/drops")
    assert first.pop("updated_at")
    assert first == {"port_id": id, "cause": "port_security", "direction": "egress", "packets": 6, "bytes": 600}
    assert [(it["cause"], it["direction"], it["packets"]) for it in others] == [
        ("security_groups", "ingress", 0),
        ("security_groups", "egress", 0),
    ]
    assert len(cloud.rows(drop_counts)) == 1
    stranger.get(f"/ports/{id}")  # It is on its network.
    stranger.refused(403, "GET", f"/ports/{id}/drops")

    now = time.monotonic()
    monkeypatch.setattr("netmuster.server.app.drop_reports.time", SimpleNamespace(monotonic=lambda: now))
    pauses = [report(a, n, *[spoofed | {"bytes": 2**63 - 1}] * 500, series="two") for n in (2, 3)]
    assert 1 < pauses[0] < pauses[1]
    assert member.get(f"/ports/{id}/drops")[0]["bytes"] == 2**63 - 1
    member.delete("ports", id)
    assert cloud.rows(drop_counts) == []


def test_a_shared_rule_shows_each_project_its_own_drops(cloud):
    host, admin, callers = cloud.join("a"), cloud.admin, [cloud.member, cloud.account("member", "other")]
    rule = admin.create(RULES, action="deny", shared=True)["id"]
    policy = admin.create(POLICIES, firewall_rules=[rule], shared=True)["id"]
    groups = [
        it.create(GROUPS, egress_firewall_policy_id=policy, ports=[it.router_port()["id"]])["id"] for it in callers
    ]
    of_groups = [{"cause": "firewall", "resource_id": id, "packets": n} for n, id in enumerate(groups, start=1)]

    report(host, 1, *of_groups, *(each | {"rule_id": rule} for each in of_groups))

    assert [packets(it, RULES, rule) for it in (*callers, admin)] == [1, 2, 3]
    assert [
        (it["direction"], it["firewall_rule_id"], it["packets"]) for it in admin.get(f"/{GROUPS}/{groups[1]}/drops")
    ] == [
        ("ingress", None, 0),
        ("egress", rule, 2),
        ("egress", None, 2),
    ]
    callers[0].update(GROUPS, groups[0], ports=[])
    callers[0].delete(GROUPS, groups[0])
    assert packets(admin, RULES, rule) == 2
    admin.update(POLICIES, policy, firewall_rules=[])
    admin.delete(RULES, rule)
    assert [(it["resource_id"], it["rule_id"]) for it in cloud.rows(drop_counts)] == [(groups[1], None)]
