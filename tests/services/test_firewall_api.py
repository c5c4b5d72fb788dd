import pytest

from netmuster.client.waiting import wait_for
from netmuster.model.wanted import Port
from netmuster.services.firewall.model import PortFirewall, Rule

RULES, POLICIES, GROUPS = (f"fwaas/firewall_{name}" for name in ("rules", "policies", "groups"))
WITHOUT = {"agent": {"extensions": ("qos",)}}


def guard(api, *ports, **rule):
    rule = api.create(RULES, **{"action": "allow"} | rule)
    policy = api.create(POLICIES, firewall_rules=[rule["id"]])
    return rule, policy, api.create(GROUPS, ingress_firewall_policy_id=policy["id"], ports=[it["id"] for it in ports])


def status_of(cloud, group):
    cloud.settle()
    return cloud.member.get(f"/{GROUPS}/{group['id']}")["status"]


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"destination_port": "80"}, "needs the protocol"),
        ({"protocol": "icmp", "source_port": 80}, "needs the protocol"),
        ({"protocol": "tcp", "source_port": "90:80"}, "range such as"),
        ({"protocol": "tcp", "source_port": "0"}, "from 1 to 65535"),
        ({"protocol": "tcp", "source_port": "80 accept"}, "range such as"),
        ({"protocol": "256"}, "0 to 255"),
        ({"source_ip_address": "fd00::/64"}, "not IPv4"),
        ({"ip_version": 6, "destination_ip_address": "fd00::1%x drop"}, "not a valid"),
        ({"action": "log"}, "'allow', 'deny' or 'reject'"),
    ],
)
def test_a_bad_rule_is_refused(shared_cloud, rule, words):
    assert words in shared_cloud.member.refused(400, "POST", f"/{RULES}", {"firewall_rule": rule})["message"]


def test_rules_are_inserted_and_removed_in_order(shared_cloud):
    api = shared_cloud.member
    a, b, c, d = (api.create(RULES)["id"] for _ in range(4))
    policy = api.create(POLICIES, firewall_rules=[a], audited=True)

    def change(verb, rule, status=200, **place):
        return api.expect(status, "PUT", f"/{POLICIES}/{policy['id']}/{verb}_rule", {"firewall_rule_id": rule} | place)

    assert change("insert", b, insert_before="", insert_after="")["firewall_rules"] == [b, a]
    assert change("insert", c, insert_after=a)["firewall_rules"] == [b, a, c]
    assert change("insert", d, insert_before=a)["firewall_rules"] == [b, d, a, c]
    change("insert", d, 409)
    change("remove", b)
    change("remove", b, 400)
    shown = api.get(f"/{POLICIES}/{policy['id']}")
    assert (shown["firewall_rules"], shown["audited"]) == ([d, a, c], False)
    assert api.get(f"/{RULES}/{a}")["firewall_policy_id"] == [policy["id"]]


def test_what_is_in_use_stays(shared_cloud):
    api, port = shared_cloud.member, shared_cloud.member.router_port()
    guest = api.create("ports", network_id=port["network_id"])

    for collection, member in zip((RULES, POLICIES, GROUPS), guard(api, port), strict=True):
        api.refused(409, "DELETE", f"/{collection}/{member['id']}")
    for group in ({"ports": [port["id"]]}, {"ports": [guest["id"]]}, {"name": "default"}):
        api.refused(409, "POST", f"/{GROUPS}", {"firewall_group": group})


def test_another_project_uses_only_what_is_shared(shared_cloud):
    admin, api = shared_cloud.admin, shared_cloud.member
    rule = admin.create(RULES)
    body = {"firewall_policy": {"firewall_rules": [rule["id"]]}}

    api.refused(404, "POST", f"/{POLICIES}", body)
    admin.update(RULES, rule["id"], shared=True)
    api.expect(201, "POST", f"/{POLICIES}", body)
    api.refused(403, "PUT", f"/{RULES}/{rule['id']}", {"firewall_rule": {"action": "allow"}})
    admin.refused(409, "PUT", f"/{RULES}/{rule['id']}", {"firewall_rule": {"shared": False}})


def test_rules_go_only_to_the_router_s_host_and_are_replayed(cloud):
    host = cloud.join("a")
    port = cloud.member.router_port()
    bystander = cloud.join("b", roles="l2,dhcp")
    cloud.admin.create("ports", network_id=port["network_id"], **{"binding:host_id": "b"})
    rule, _, group = guard(cloud.member, port, protocol="tcp", destination_port="80:90")
    assert status_of(cloud, group) == "ACTIVE"

    cloud.member.update(RULES, rule["id"], source_ip_address="10.9.0.0/16")
    host.stop()
    cloud.start()
    host.start()

    assert host.wanted(PortFirewall)[port["id"]].ingress == (Rule("allow", 4, 6, "10.9.0.0/16", None, None, (80, 90)),)
    assert host.wanted(Port)[port["id"]].requires == ("firewall",)
    assert PortFirewall.kind not in bystander.simulated.host.wanted.kinds


def test_ports_stay_guarded_while_the_plugin_is_off_and_may_go_meanwhile(cloud):
    host, kept, doomed = cloud.join("a"), cloud.member.router_port(), cloud.member.router_port()
    *_, group = guard(cloud.member, kept)
    cloud.member.update(GROUPS, group["id"], ports=[kept["id"], doomed["id"]])
    cloud.settle()
    before = host.wanted(PortFirewall)[kept["id"]]

    cloud.start(default={"service_plugins": []}).settle()
    assert (host.wanted(PortFirewall), host.wanted(Port)[kept["id"]].requires) == ({}, ("firewall",))
    assert "require firewall, whose plugin is switched off: 2." in " ".join(cloud.admin.get("/status")["faults"])
    cloud.member.expect(
        200, "PUT", f"/routers/{doomed['device_id']}/remove_router_interface", {"port_id": doomed["id"]}
    )
    cloud.start().settle()

    assert host.wanted(PortFirewall) == {kept["id"]: before}
    assert cloud.member.get(f"/{GROUPS}/{group['id']}")["ports"] == [kept["id"]]


def test_a_group_s_status_follows_its_host(cloud):
    host = cloud.join("a")
    port = cloud.member.router_port()
    rule, _, group = guard(cloud.member, port)
    cloud.member.update(GROUPS, group["id"], admin_state_up=False)
    assert status_of(cloud, group) == "DOWN"
    assert host.wanted(PortFirewall)[port["id"]].ingress == ()

    host.die()
    cloud.member.update(RULES, rule["id"], enabled=False)
    assert status_of(cloud, group) == "PENDING_UPDATE"

    host.start()
    cloud.member.expect(200, "PUT", f"/routers/{port['device_id']}/remove_router_interface", {"port_id": port["id"]})
    assert status_of(cloud, group) == "INACTIVE"
    assert host.wanted(PortFirewall) == {}


def test_a_group_with_no_policy_drops_in_both_directions(cloud):
    host = cloud.join("a")
    emptied, bare = cloud.member.router_port(), cloud.member.router_port()
    *_, group = guard(cloud.member, emptied)

    cloud.member.update(GROUPS, group["id"], ingress_firewall_policy_id=None)
    other = cloud.member.create(GROUPS, ports=[bare["id"]])

    assert (status_of(cloud, group), status_of(cloud, other)) == ("ACTIVE", "ACTIVE")
    for port in (emptied, bare):
        firewall = host.wanted(PortFirewall)[port["id"]]
        assert (firewall.ingress, firewall.egress, host.wanted(Port)[port["id"]].requires) == ((), (), ("firewall",))
    assert cloud.member.refused(409, "DELETE", f"/{GROUPS}/{group['id']}")["type"] == "FirewallGroupInUse"


def test_a_guarded_router_goes_where_the_extension_is(cloud):
    bare = cloud.join("bare", **WITHOUT)
    port = cloud.member.router_port()
    agents = f"/routers/{port['device_id']}/l3-agents"
    *_, group = guard(cloud.member, port)
    assert (cloud.hosts_of(agents), status_of(cloud, group)) == (["bare"], "PENDING_CREATE")

    able = cloud.join("able")
    wait_for(lambda: cloud.hosts_of(agents) == ["able"], "the router to move")

    assert status_of(cloud, group) == "ACTIVE"
    assert [host.agent("L3 agent")["configurations"]["extensions"] for host in (bare, able)] == [
        ["address_scopes"],
        ["firewall", "address_scopes"],
    ]
    (explanation,) = cloud.admin.get(f"/explanations?resource={port['device_id']}")
    assert explanation["other_agents"][0]["refusals"] == ["it has not loaded the extension firewall"]
