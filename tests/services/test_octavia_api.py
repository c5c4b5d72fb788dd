"""Octavia's API where its Tempest plugin does not look: nested requests, refusals, ports, quotas and statuses."""

import pytest

from netmuster.client.waiting import wait_for
from netmuster.services.lbaas.model import LoadBalancer
from tests.support.balancers import HEALTH, Octavia, listener, pool, rule
from tests.support.http import LBAAS, Caller


@pytest.fixture
def lb(cloud):
    return Octavia(cloud.member)


@pytest.fixture
def subnet(cloud):
    return cloud.member.network_with_subnet(enable_dhcp=False)[1]


def member(n, **more):
    return {"address": f"10.0.0.{n}", "protocol_port": 80} | more


def balance(lb, subnet, *listeners, **more):
    return lb.create("loadbalancers", vip_subnet_id=subnet["id"], listeners=list(listeners), **more)


def refusal(lb, status, subnet, *listeners, **more):
    body = {"vip_subnet_id": subnet["id"], "listeners": list(listeners)} | more
    return lb.refused(status, "POST", "loadbalancers", {"loadbalancer": body})


def test_it_has_its_own_endpoint_versions_and_errors(cloud, lb):
    token = cloud.member.expect(200, "GET", "/v3/auth/tokens", headers={"X-Subject-Token": cloud.member.token})["token"]
    (entry,) = (each for each in token["catalog"] if each["type"] == "load-balancer")
    versions = cloud.anonymous.get("/load-balancer")

    assert {each["url"] for each in entry["endpoints"]} == {f"{cloud.url}/load-balancer"}
    assert (versions[0]["id"], versions[-1]["id"], versions[-1]["status"]) == ("v2.0", "v2.29", "CURRENT")
    assert versions[-1]["links"][0]["href"] == f"{cloud.url}/load-balancer/v2"
    assert cloud.member.get("/load-balancer/v2.0/lbaas/pools.json") == []
    assert lb.refused(404, "GET", "pools/none") == "Pool none could not be found."
    assert Octavia(cloud.anonymous).refused(401, "GET", "pools")
    assert "listener" not in {each["name"] for each in cloud.member.get("")}

    cloud.start(default={"service_plugins": ["lbaas"]})
    cloud.member.refused(404, "GET", f"/{LBAAS}/pools")


def test_an_access_rule_names_the_service_and_a_path_under_its_endpoint(cloud):
    user = cloud.admin.get("/v3/users?name=demo")[0]["id"]
    rules = [{"service": "load-balancer", "method": "GET", "path": "/v2.0/lbaas/pools"}]
    made = cloud.member.create(f"v3/users/{user}/application_credentials", name="ci", access_rules=rules)
    secret = {
        "methods": ["application_credential"],
        "application_credential": {key: made[key] for key in ("id", "secret")},
    }
    token = cloud.anonymous.request("POST", "/v3/auth/tokens", {"auth": {"identity": secret}}).headers[
        "X-Subject-Token"
    ]

    paths = "/load-balancer/v2.0/lbaas/pools", "/load-balancer/v2.0/lbaas/listeners", "/lb/pools"
    assert [Caller(cloud.url, token).request("GET", path).status_code for path in paths] == [200, 401, 401]


def test_a_nested_create_is_one_change_and_its_reply_has_every_part(cloud, lb, subnet):
    host = cloud.join("a")
    policy = {"action": "REDIRECT_TO_POOL", "redirect_pool": {"name": "web"}, "rules": [rule("PATH", "EQUAL_TO", "/")]}
    web = pool(member(8), member(9, admin_state_up=False), name="web", healthmonitor=HEALTH)

    made = balance(lb, subnet, listener(81, l7policies=[policy]), listener(80, web), pools=[pool(name="idle")])

    pools = {each["name"]: each for each in made["pools"]}
    listeners = {each["protocol_port"]: each for each in made["listeners"]}
    assert (made["provisioning_status"], made["operating_status"]) == ("PENDING_CREATE", "OFFLINE")
    assert listeners[80]["default_pool_id"] == listeners[81]["l7policies"][0]["redirect_pool_id"] == pools["web"]["id"]
    assert listeners[81]["l7policies"][0]["rules"][0]["value"] == "/"
    assert (len(pools["web"]["members"]), pools["web"]["healthmonitor"]["http_version"]) == (2, 1.0)
    assert not pools["web"]["members"][0]["created_at"].endswith("Z")
    cloud.settle()
    shown = lb.show("loadbalancers", made)
    assert (shown["provisioning_status"], shown["operating_status"]) == ("ACTIVE", "ONLINE")
    assert shown["pools"] == [{"id": each["id"]} for each in made["pools"]]
    assert {each["name"]: each["operating_status"] for each in lb.get("pools")} == {"web": "ONLINE", "idle": "OFFLINE"}
    (backend,) = host.simulated.host.wanted.all(LoadBalancer)[made["id"]].backends
    assert [each.address for each in backend.members] == ["10.0.0.8"]
    assert [each["name"] for each in lb.get(f"pools?listener_id={listeners[81]['id']}")] == ["web"]
    assert len(lb.get(f"listeners?load_balancer_id={made['id']}&created_at={made['created_at']}")) == 2

    assert "cascade" in lb.refused(400, "DELETE", f"loadbalancers/{made['id']}")
    assert "in use by L7 policy" in lb.refused(409, "DELETE", f"pools/{pools['web']['id']}")
    lb.expect(204, "DELETE", f"loadbalancers/{made['id']}?cascade=True")
    assert [lb.get(name) for name in ("listeners", "pools", "healthmonitors", "l7policies")] == [[]] * 4
    assert cloud.member.get("/ports") == []


def policy(*rules, action="REJECT", **more):
    return listener(l7policies=[{"action": action, "rules": list(rules)} | more])


def test_what_cannot_work_is_refused_by_name_and_leaves_nothing(cloud, lb, subnet):
    elsewhere = lb.create("pools", pool(), loadbalancer_id=balance(lb, subnet)["id"])["id"]
    cookie, many = {"session_persistence": {"type": "HTTP_COOKIE"}}, [rule("PATH", "EQUAL_TO", "/")] * 51
    ports = cloud.member.get("/ports")
    for status, words, *listeners in [
        (501, "requested option: UDP", listener(protocol="UDP")),
        (501, "TERMINATED_HTTPS", listener(protocol="TERMINATED_HTTPS")),
        (501, "tls_enabled", listener(80, pool(tls_enabled=True))),
        (501, "default_tls_container_ref", listener(default_tls_container_ref="a")),
        (501, "UDP-CONNECT", listener(80, pool(healthmonitor=HEALTH | {"type": "UDP-CONNECT"}))),
        (501, "SSL_DN_FIELD", policy(rule("SSL_DN_FIELD", "EQUAL_TO", "a"))),
        (409, "already on port 80", listener(), listener(protocol="TCP")),
        (
            409,
            "already has a member",
            listener(80, pool(*({"address": it, "protocol_port": 1} for it in ("fd00::1", "FD00:0::1")))),
        ),
        (400, "cannot lead to a pool for TCP", listener(80, pool(protocol="TCP"))),
        (400, "another load balancer", listener(default_pool_id=elsewhere)),
        (400, "needs protocol", listener(80, {"name": "nowhere"})),
        (400, "Two different pools", listener(80, pool(name="a")), listener(81, pool(member(9), name="a"))),
        (400, "Cookies cannot be seen", listener(80, pool(protocol="PROXY", **cookie), "TCP")),
        (400, "Only an HTTP listener", listener(protocol="TCP", insert_headers={"X-Forwarded-For": "true"})),
        (400, "Only an HTTP listener", policy() | {"protocol": "HTTPS"}),
        (400, "X-SSL-Issuer. Reason", listener(insert_headers={"X-SSL-Issuer": "true"})),
        (400, "no IPv6 VIP", listener(allowed_cidrs=["fd00::/8"])),
        (400, "a listener of its own", listener(80, pool(member(77)))),
        *(
            (400, "a member can have", listener(80, pool(member(9) | {key: it})))
            for key in ("address", "monitor_address")
            for it in ("127.0.0.1", "255.255.255.255", "169.254.0.7", "::ffff:127.0.0.1", "fd00::1%a\nb")
        ),
        (400, "needs http_version 1.1", listener(80, pool(healthmonitor=HEALTH | {"domain_name": "a.test"}))),
        (400, "takes no url_path", listener(80, pool(healthmonitor=HEALTH | {"type": "TCP"}))),
        (400, "needs a key", policy(rule("HEADER", "EQUAL_TO", "a"))),
        (400, "control character", policy(rule("PATH", "EQUAL_TO", "a\nb"))),
        (400, "takes no redirect_url", policy(redirect_url="http://a.test")),
        (400, "needs redirect_url", policy(action="REDIRECT_TO_URL")),
        (400, "percent-encoded", policy(action="REDIRECT_TO_URL", redirect_url="http://a.test/ if TRUE")),
        (400, "at most 50 rules", policy(*many)),
        (400, "at most 100 listeners", *(listener(port) for port in range(1, 102))),
        *(
            (400, "not a regular expression", policy(rule("PATH", "REGEX", it)))
            for it in ("(", r"\u0041", "[:alpha:]", "(?<=a)", "(a{200}){200}", "(*ANY)a", "é")
        ),
    ]:
        assert words in refusal(lb, status, subnet, *listeners, vip_address="10.0.0.77")
    assert "flavor_id" in refusal(lb, 501, subnet, flavor_id=elsewhere)
    assert "needs one of" in refusal(lb, 400, {"id": None})
    assert cloud.member.get("/ports") == ports
    assert len(lb.get("pools")) == 1


def test_a_shared_pool_s_members_count_again_for_each_way_of_calling_them(lb, subnet):
    members = ({"address": "10.0.0.9", "protocol_port": port} for port in range(1, 22))
    others = (listener(port, {"name": "web"}, timeout_member_data=port) for port in range(1, 100))

    assert "at most 2000 members" in refusal(lb, 400, subnet, listener(100, pool(*members, name="web")), *others)


def test_a_batch_matches_members_by_address_and_port(lb, subnet):
    (web,) = balance(lb, subnet, pools=[pool(member(7), member(8, name="kept", weight=5, backup=True))])["pools"]
    path = f"pools/{web['id']}/members"
    (kept,) = lb.get(f"{path}?name=kept")

    lb.expect(202, "PUT", path, {"members": [member(8, weight=2), member(9)]})
    lb.expect(202, "PUT", f"{path}?additive_only=true", {"members": [member(10)]})

    assert [each["address"] for each in lb.get(f"{path}?sort=address:desc")] == ["10.0.0.9", "10.0.0.8", "10.0.0.10"]
    assert lb.get(f"{path}/{kept['id']}?fields=name,weight,backup") == {"name": "kept", "weight": 2, "backup": False}
    assert "twice" in lb.refused(400, "PUT", path, {"members": [member(7), member(7)]})
    assert len(lb.get(path)) == 3


def test_policies_keep_their_positions_in_a_row_and_null_unsets(lb, subnet):
    (http,) = balance(lb, subnet, listener(connection_limit=5, tags=["a"], name="http"))["listeners"]

    def order():
        return [(each["position"], each["name"]) for each in lb.get("l7policies?sort=position")]

    a, b, _ = (
        lb.create("l7policies", listener_id=http["id"], action="REJECT", name=name, **more)
        for name, more in [("a", {}), ("b", {"position": 9}), ("c", {"position": 1})]
    )
    assert order() == [(1, "c"), (2, "a"), (3, "b")]
    moved = lb.update("l7policies", b, position=1, redirect_url="https://a.test")
    lb.expect(204, "DELETE", f"l7policies/{a['id']}")
    assert order() == [(1, "b"), (2, "c")]
    assert (moved["action"], moved["redirect_http_code"]) == ("REDIRECT_TO_URL", 302)
    assert lb.update("l7policies", b, action="REJECT")["redirect_url"] is None

    assert [each["id"] for each in lb.get("listeners?tags=a")] == [http["id"]]
    unset = lb.update("listeners", http, name=None, connection_limit=None, tags=None)
    assert (unset["name"], unset["connection_limit"], unset["tags"], lb.get("listeners?tags=a")) == ("", -1, [], [])


def test_parts_are_their_load_balancer_s_project_s_and_count_against_its_quota(cloud, lb, subnet):
    admin, path = Octavia(cloud.admin), f"quotas/{cloud.member.project_id}"
    made = balance(lb, subnet)
    assert (lb.get(path)["loadbalancer"], admin.get("quotas")) == (50, [])

    limits = admin.expect(202, "PUT", path, {"quota": {"load_balancer": 1, "member": 1, "pool": 2}})["quota"]

    assert (limits["loadbalancer"], limits["member"]) == (1, 1)
    assert cloud.admin.get(f"/{path}").items() >= {"loadbalancer_member": 1, "member": 100_000}.items()
    assert admin.create("pools", pool(member(9)), loadbalancer_id=made["id"])["project_id"] == cloud.member.project_id
    body = {"pool": pool(member(9), loadbalancer_id=made["id"])}
    assert "['member']" in admin.refused(403, "POST", "pools", body)
    assert "['loadbalancer']" in refusal(lb, 403, subnet)
    assert [each["project_id"] for each in lb.get("quotas")] == [cloud.member.project_id]
    assert Octavia(cloud.account("member", "other")).get("quotas") == []

    cloud.admin.update("quotas", cloud.member.project_id, router=7)
    admin.expect(202, "PUT", path, {"quota": {"member": None}})
    lb.expect(201, "POST", "pools", body)
    admin.expect(202, "DELETE", path)
    assert (lb.get(path), cloud.admin.get(f"/{path}")["router"]) == (lb.get("quotas/defaults"), 7)


def test_members_subnets_get_a_port_for_as_long_as_they_are_needed(cloud, lb, subnet):
    cloud.join("a")
    _, back = cloud.member.network_with_subnet("10.1.0.0/24", enable_dhcp=False)
    _, overlapping = cloud.member.network_with_subnet("10.0.0.0/16", enable_dhcp=False)
    _, foreign = cloud.account("member", "other").network_with_subnet("10.2.0.0/24")
    (web,) = balance(lb, subnet, listener(80, pool(member(9, subnet_id=back["id"]))))["pools"]
    path = f"pools/{web['id']}/members"

    assert sorted(each["device_owner"] for each in cloud.member.get("/ports")) == ["Octavia", "Octavia:members"]
    for what in f"/subnets/{back['id']}", f"/networks/{back['network_id']}", f"/subnets/{subnet['id']}":
        assert cloud.member.refused(409, "DELETE", what)["type"] == "SubnetInUse"
    assert "overlaps" in lb.refused(400, "POST", path, {"member": member(8, subnet_id=overlapping["id"])})
    lb.refused(404, "POST", path, {"member": member(8, subnet_id=foreign["id"])})
    refusal(lb, 404, foreign)

    lb.expect(202, "PUT", path, {"members": []})
    wait_for(lambda: len(cloud.member.get("/ports")) == 1, "the port to go")


def test_a_given_port_keeps_its_groups_and_is_given_back(cloud, lb, subnet):
    for name in "ab":
        cloud.join(name)
    api, on = cloud.member, {"network_id": subnet["network_id"]}
    group = api.create("security-groups", name="web")["id"]
    guarded, plain = api.create("ports", on, security_groups=[group]), api.create("ports", on)

    made = [lb.create("loadbalancers", vip_port_id=port["id"]) for port in (guarded, plain)]

    assert [each["vip_sg_ids"] for each in made] == [[group], []]
    assert made[0]["vip_address"] == guarded["fixed_ips"][0]["ip_address"]
    assert "in use" in refusal(lb, 409, {"id": None}, vip_port_id=plain["id"])
    api.refused(409, "DELETE", f"/ports/{plain['id']}")
    cloud.await_calm()
    lb.expect(204, "DELETE", f"loadbalancers/{made[0]['id']}")
    back = cloud.admin.get(f"/ports/{guarded['id']}")
    assert [back[key] for key in ("device_owner", "device_id", "binding:host_id", "security_groups")] == [
        "",
        "",
        "",
        [group],
    ]
    lb.expect(204, "DELETE", f"loadbalancers/{made[1]['id']}")
    assert api.get(f"/ports/{plain['id']}")["security_groups"] == plain["security_groups"] != []
    cloud.await_calm()
    api.delete("ports", guarded["id"])


def test_members_behind_a_disabled_port_are_in_error(cloud, lb, subnet):
    network, aside = cloud.member.network_with_subnet("10.9.0.0/24", enable_dhcp=False)
    far = {"name": "far", "address": "10.9.0.9", "protocol_port": 80, "subnet_id": aside["id"]}
    cloud.join("a")
    made = balance(lb, subnet, listener(80, pool(member(9, name="near"), far)), name="shop")
    (port,) = cloud.member.get(f"/ports?network_id={network['id']}")

    for is_up, shop, far in (False, "DEGRADED", "ERROR"), (True, "ONLINE", "NO_MONITOR"):
        cloud.member.update("ports", port["id"], admin_state_up=is_up)
        wanted = {"shop": shop, "near": "NO_MONITOR", "far": far}
        wait_for(lambda wanted=wanted: lb.states(made) == wanted, str(wanted))


def test_lists_are_filtered_by_http_version_and_by_what_is_not_built(lb, subnet):
    balance(lb, subnet, listener(80, pool(healthmonitor=HEALTH | {"http_version": 1.1})))

    assert [len(lb.get(f"healthmonitors?http_version={it}")) for it in ("1.0", "1.1", "x")] == [0, 1, 0]
    assert lb.get("loadbalancers?availability_zone=east") == lb.get("loadbalancers?flavor_id=large") == []


def test_statuses_wait_for_the_host_and_follow_it_down(cloud, lb, subnet):
    made = balance(lb, subnet, listener(80, pool(member(9, name="m"), name="web"), name="http"), name="shop")
    assert "No agent hosts it" in made["status_description"]
    host = cloud.join("a")

    def provisioning(name):
        return [each["provisioning_status"] for each in lb.get(name)]

    wait_for(lambda: provisioning("loadbalancers") == ["ACTIVE"], "the host")
    assert lb.states(made) == {"shop": "ONLINE", "http": "ONLINE", "web": "ONLINE", "m": "NO_MONITOR"}
    cloud.member.update("ports", made["vip_port_id"], admin_state_up=False)
    cloud.settle()
    assert set(lb.states(made).values()) == {"OFFLINE"}
    cloud.member.update("ports", made["vip_port_id"], admin_state_up=True)
    cloud.settle()

    host.stop()
    assert lb.update("listeners", made["listeners"][0], description="new")["provisioning_status"] == "ACTIVE"
    lb.update("pools", made["pools"][0], lb_algorithm="SOURCE_IP")
    pending = ["PENDING_UPDATE"]
    assert [provisioning(name) for name in ("loadbalancers", "listeners", "pools")] == [pending, ["ACTIVE"], pending]
    wait_for(lambda: not cloud.admin.get(f"/hosts/{host.id}")["alive"], "the host to be missed")
    cloud.admin.update("hosts", host.id, fenced=True)
    wait_for(lambda: lb.states(made)["shop"] == "ERROR", "the outage to show")


def test_an_agent_of_an_earlier_release_gets_none(cloud, lb, subnet, monkeypatch):
    monkeypatch.setattr("netmuster.services.lbaas.agent.role.LbaasRole.built_in_extensions", ())
    old = cloud.join("old")
    made = balance(lb, subnet)
    assert "has not loaded the extension octavia" in str(cloud.admin.get(f"/explanations?resource={made['id']}"))

    old.stop()
    monkeypatch.undo()
    cloud.join("new")

    wait_for(lambda: cloud.assignments(made) == {"new": None}, "the new host to get it")
