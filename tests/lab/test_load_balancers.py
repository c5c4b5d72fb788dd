"""Octavia's load balancers, judged by the requests that reach their members."""

import json
import signal
import subprocess
from collections import Counter
from contextlib import ExitStack
from operator import itemgetter

import pytest

from netmuster.client.waiting import wait_for
from tests.lab.test_pool_moves import HELD, STREAMS, await_end, await_words, begin, calling
from tests.support.balancers import HEALTH, MIRROR, Shop, listener, pool, rule
from tests.support.farm import WEB

pytestmark = pytest.mark.slow


@pytest.fixture
def shop(start_site):
    with Shop(start_site(hosts=2)) as shop:
        yield shop


def echoing(shop, stack, name="a"):
    """A TCP listener on port 7000, whose member sends back what it gets."""
    stack.enter_context(shop.site.background(name, *STREAMS, "echo", 7000))
    wait_for(lambda: ":7000 " in shop.site.out(name, "ss", "-Hltn"), "the member to listen")
    return listener(7000, pool(shop.member(name, 7000, name=""), protocol="TCP", name="echo"), "TCP")


def test_each_protocol_and_what_members_learn_of_the_client(shop):
    site, client = shop.site, shop.addresses["client"]
    shop.enter_context(site.background("a", *WEB, "serve", "secure", site.lab.layout.path("server", "server.pem")))
    wait_for(lambda: ":80 " in site.out("a", "ss", "-Hltn"), "the TLS server")
    headers = dict.fromkeys(["X-Forwarded-For", "X-Forwarded-Port", "X-Forwarded-Proto"], "true")
    hello = {"type": "TLS-HELLO", "delay": 1, "timeout": 1, "max_retries": 1, "max_retries_down": 1}
    tls = pool(shop.member("a", 80, name="tls"), shop.member("b", name="plain"), protocol="HTTPS", healthmonitor=hello)
    shop.balance(
        listener(80, shop.both()),
        listener(81, shop.both(), insert_headers=headers, timeout_member_data=500),
        listener(82, shop.both(protocol="TCP"), "TCP"),
        listener(83, shop.both(protocol="PROXY", healthmonitor=HEALTH), "TCP"),
        listener(84, shop.both(protocol="PROXYV2")),
        listener(85, shop.both(), "TCP"),
        listener(86),
        listener(443, tls, "HTTPS"),
    )

    assert [shop.answers(port=port) for port in range(80, 87)] == ["aabb"] * 6 + ["----"]
    plain, told, _, first, second = shop.ask_each([{"port": port} for port in range(80, 85)])
    assert plain["peer"].startswith("10.2.0.")
    assert not [name for name in plain["headers"] if name.lower().startswith("x-")]
    assert [told["headers"][name.lower()] for name in headers] == [client, "81", "http"]
    assert [first["proxied"], second["proxied"]] == [[1, client], [2, client]]
    assert [shop.ask(port=port, path="/slow")["status"] for port in (80, 81)] == [200, 504]
    shop.await_states(tls="ONLINE", plain="ERROR")
    assert shop.answers(port=443, tls=True, count=2) == "secure" * 2

    shop.change("listeners", shop.listeners[80], timeout_client_data=200)
    idle = f"import socket; print(socket.create_connection(('{shop.balancer['vip_address']}', 80), 20).recv(12))"
    assert "408" in site.out("client", WEB[0], "-c", idle)


def test_weights_backups_and_the_statuses_that_follow_health(shop):
    spare = shop.member("b", 8081, name="spare", backup=True)
    watched = shop.member("b", monitor_port=8081, monitor_address=shop.addresses["a"])
    web = pool(shop.member("a", weight=3), watched, spare, name="web", healthmonitor=HEALTH)
    shop.balance(listener(80, web, name="http"), listener(81, {"name": "web"}, timeout_member_data=9000))
    shop.await_states(shop="ONLINE", http="ONLINE", web="ONLINE", a="ONLINE", b="ONLINE", spare="ONLINE")
    assert shop.answers(8) == "aaaaaabb"

    shop.sicken("a", 8081)
    shop.await_states(shop="DEGRADED", http="DEGRADED", web="DEGRADED", a="ONLINE", b="ERROR")
    shop.change_member("a", "web", weight=1)
    assert (shop.answers(), shop.answers(port=81)) == ("aaaa", "aaaa")

    shop.sicken("a")
    shop.await_states(a="ERROR")
    assert {(it["name"], it["port"]) for it in shop.ask_each([{}, {"port": 81}])} == {("b", 8081)}
    shop.sicken("b", 8081)
    shop.await_states(shop="ERROR", http="ERROR", web="ERROR", spare="ERROR")
    assert shop.ask()["status"] == 503
    (member,) = shop.lb.get(f"pools/{shop.pools['web']['id']}/members?name=a")
    assert "Layer7 wrong status" in member["status_description"]

    for sick in ("a", 8080), ("a", 8081), ("b", 8081):
        shop.sicken(*sick, is_sick=False)
    shop.await_states(shop="ONLINE", a="ONLINE", b="ONLINE")
    shop.change_member("a", "web", weight=0)
    shop.await_states(a="DRAINING", web="ONLINE")
    assert shop.answers() == "bbbb"
    shop.change("pools", shop.pools["web"], admin_state_up=False)
    shop.await_states(web="OFFLINE", b="OFFLINE")
    assert shop.ask()["status"] == 503
    shop.change("loadbalancers", shop.balancer, admin_state_up=False)
    shop.await_states(shop="OFFLINE", http="OFFLINE")
    assert shop.ask()["status"] == "ConnectionRefusedError"


def test_a_member_returns_when_the_place_of_its_check_is_put_right(shop):
    astray = shop.member("a", monitor_port=9), shop.member("b", monitor_address="10.2.0.99")
    shop.balance(listener(80, pool(*astray, healthmonitor=HEALTH)))
    shop.await_states(a="ERROR", b="ERROR")

    shop.change_member("a", monitor_port=8081)
    shop.change_member("b", monitor_address=None)

    shop.await_states(a="ONLINE", b="ONLINE")
    assert shop.answers() == "aabb"


def test_replaced_processes_end_on_the_standby_too(shop):
    site, _ = shop.site, shop.balance(listener(80, shop.both()))
    site.await_calm()

    for weight in 2, 3:
        shop.change_member("a", weight=weight)

    wait_for(lambda: [len(site.pids(host, "haproxy")) for host in ("host1", "host2")] == [1, 1], "one on each host")


def test_a_connection_that_idled_through_changes_is_served_as_they_say(shop):
    site, lb = shop.site, shop.lb
    hidden = {"action": "REJECT", "rules": [rule("PATH", "EQUAL_TO", "/early")]}
    told = {"X-Forwarded-For": "true", "X-Forwarded-Port": "true"}
    shop.balance(listener(80, pool(shop.member("a")), insert_headers=told, l7policies=[hidden]))
    (policy,), members = shop.listeners[80]["l7policies"], f"pools/{shop.pools['']['id']}/members"
    command = site.lab.command("client", *MIRROR, "linger", shop.balancer["vip_address"], "2")

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as client:
        client.stdout.readline()
        for names in "ab", "b":
            lb.expect(202, "PUT", members, {"members": [shop.member(name) for name in names]})
            shop.await_active()
        shop.change(f"l7policies/{policy['id']}/rules", policy["rules"][0], value="/late")
        early, late = map(json.loads, client.communicate("/early\n/late\n")[0].splitlines())

    assert (early["name"], late["status"]) == ("b", 403)
    assert [early["headers"][name.lower()] for name in told] == [shop.addresses["client"], "80"]
    assert early["reply"]["connection"] == "close"
    stats = f"loadbalancers/{shop.balancer['id']}/stats"
    wait_for(
        lambda: itemgetter("total_connections", "active_connections")(lb.get(stats)) == (2, 0), "two to be counted"
    )


def test_clients_on_a_members_subnet_are_answered_from_the_vip_s_port(shop):
    site, api = shop.site, shop.site.api
    public = site.public_network()
    site.router(shop.front, gateway=public)
    beyond = shop.member("a", address="198.18.9.9", subnet_id=public["subnet"]["id"], admin_state_up=False)
    balancer = shop.balance(listener(80, pool(shop.member("b"), beyond)), echoing(shop, shop))
    floating = api.create("floatingips", floating_network_id=public["id"], port_id=balancer["vip_port_id"])
    outside = {"client": "outside", "address": floating["floating_ip_address"]}
    site.await_calm()
    assert shop.answers(2, **outside) == "bb"

    standby = site.standby(balancer)
    with calling(site, "outside", outside["address"]) as outcomes:
        shop.lb.expect(202, "PUT", f"loadbalancers/{balancer['id']}/failover")
        wait_for(lambda: site.where(balancer) == standby, "the move")
        shop.await_active()
        assert shop.answers(2, **outside) == "bb"
    assert outcomes == {"busy": HELD, "idle": HELD}


def test_a_client_that_asked_too_early_hears_of_the_vip_though_the_kernel_s_announcement_is_lost(shop):
    site, vip = shop.site, "10.1.0.77"
    losing = f'type filter hook prerouting priority -300; iifname "lbh*" arp daddr ip {vip} drop'
    for host in site.lab.layout.hosts:
        site.run(host, "nft", f"table bridge losing {{ chain lose {{ {losing}; }}; }}")
    site.run("client", "ip", "ntable", "change", "name", "arp_cache", "dev", "eth0", "retrans", "600000")
    assert not site.reaches("client", vip)

    shop.balance(listener(80, shop.both()), vip_address=vip)

    wait_for(lambda: "lladdr" in site.out("client", "ip", "neighbour", "show", vip), "the announcement")
    assert shop.answers() == "aabb"


def test_a_member_that_insists_on_http_1_1_and_its_name(shop):
    shop.balance(listener(80, shop.both(healthmonitor=HEALTH | {"url_path": "/strict"})))
    shop.await_states(a="ERROR", b="ERROR")

    shop.change("healthmonitors", shop.pools[""]["healthmonitor"], http_version=1.1, domain_name="shop.test")

    shop.await_states(a="ONLINE", b="ONLINE")
    assert shop.answers() == "aabb"


def test_each_algorithm_and_persistence_holds_across_listeners_and_changes(shop):
    shop.balance(listener(80, shop.both(name="web")), listener(81, {"name": "web"}, timeout_member_connect=900))
    web = shop.pools["web"]

    def who(*requests):
        return {each["name"] for each in shop.ask_each([*requests, *(it | {"port": 81} for it in requests)] * 2)}

    shop.change("pools", web, lb_algorithm="SOURCE_IP")
    assert len(who({})) == 1
    shop.change("pools", web, lb_algorithm="SOURCE_IP_PORT")
    first, again = ([it["name"] for it in shop.ask_each([{"from_port": n} for n in range(2000, 2061)])] for _ in "12")
    assert first == again
    assert set(first) == {"a", "b"}

    for n, kind in enumerate(
        [{"type": "SOURCE_IP"}, {"type": "HTTP_COOKIE"}, {"type": "APP_COOKIE", "cookie_name": "a#b$c"}]
    ):
        shop.change("pools", web, lb_algorithm="ROUND_ROBIN", session_persistence=kind)
        logins = shop.ask_each([{"path": "/login" if n == 2 else "/"}] * 2)
        assert len({each["name"] for each in logins}) == (2 if n else 1)
        shop.change("listeners", shop.listeners[80], connection_limit=100 + n)
        for each in logins:
            cookie = each["reply"].get("set-cookie", "").partition(";")[0]
            assert who({"headers": {"Cookie": cookie}}) == {each["name"]}


def test_l7_policies_choose_by_each_kind_of_rule_and_text_stays_text(shop):
    def to_b(*rules):
        return {"action": "REDIRECT_TO_POOL", "redirect_pool": {"name": "b"}, "rules": list(rules)}

    odd, url = 'it\'s "${HOME}" #é \\ %[src] -f /etc/passwd', "https://shop.test/a%20b?c=$HOME&d='%[src]'#top"
    policies = [
        to_b(rule("HOST_NAME", "EQUAL_TO", "api.shop.test")),
        to_b(rule("PATH", "STARTS_WITH", "/b/"), rule("PATH", "ENDS_WITH", ".old", invert=True)),
        to_b(rule("FILE_TYPE", "EQUAL_TO", ".jpg")),
        to_b(rule("HEADER", "EQUAL_TO", odd, key="X-#$odd")),
        to_b(rule("HEADER", "CONTAINS", "-i", key="X-Flag")),
        to_b(rule("COOKIE", "REGEX", r"^(?:v\d{1,2}\.)+['#$]$", key="beta")),
        to_b(),
        {"action": "REJECT", "rules": [rule("PATH", "REGEX", "(?i)/admin")]},
        {"action": "REDIRECT_TO_URL", "redirect_url": url, "rules": [rule("PATH", "EQUAL_TO", "/moved")]},
        {"action": "REDIRECT_PREFIX", "redirect_prefix": "https://new.test/", "redirect_http_code": 308}
        | {"rules": [rule("PATH", "CONTAINS", "/new")]},
        to_b(rule("FILE_TYPE", "EQUAL_TO", "js")),
        to_b(rule("FILE_TYPE", "REGEX", "^(php|cgi)$")),
    ]
    shop.balance(listener(80, pool(shop.member("a")), l7policies=policies), pools=[pool(shop.member("b"), name="b")])
    to_a = [
        *({"path": path} for path in ("/", "/b/x.old", "/x.jpg.txt", "/x?.jpg", "/nodejs", "/php")),
        *({"headers": it} for it in ({"Host": "shop.test"}, {"X-#$odd": odd[:-1]}, {"Cookie": "beta=v123.#"})),
    ]
    others = [
        *({"path": path} for path in ("/b/x", "/x.jpg?y", "/x.js", "/x.y.php")),
        *({"headers": {"Host": host}} for host in ("API.shop.test", "api.shop.test:80", "api.shop.test.:80")),
        *({"headers": it} for it in ({"X-#$odd": odd}, {"X-Flag": "a, x-iy"}, {"Cookie": "x=1; beta=v1.v22.'"})),
    ]

    assert [each["name"] for each in shop.ask_each(to_a + others)] == ["a"] * len(to_a) + ["b"] * len(others)
    refused, moved, renewed = shop.ask_each([{"path": path} for path in ("/b/Admin", "/moved", "/new?q")])
    assert refused["status"] == 403
    assert (moved["status"], moved["reply"]["location"]) == (302, url)
    assert (renewed["status"], renewed["reply"]["location"]) == (308, "https://new.test/new?q")

    shop.change("l7policies", shop.listeners[80]["l7policies"][7], admin_state_up=False)
    assert shop.ask(path="/b/Admin")["name"] == "b"


def test_allowed_cidrs_and_security_groups_say_who_gets_in(shop):
    site, client = shop.site, shop.addresses["client"]
    site.guest("other", "host1", shop.front)
    vip = shop.balance(listener(80, shop.both(name="web")), listener(81, {"name": "web"}))["vip_address"]

    def let_in():
        site.settle()
        calls = ((name, shop.ask_each([{}, {"port": 81}], name)) for name in ("client", "other"))
        return {name: [it["status"] == 200 for it in replies] for name, replies in calls}

    shop.change("listeners", shop.listeners[80], allowed_cidrs=[f"{client}/32", client, "192.0.2.7/24"])
    assert let_in() == {"client": [True, True], "other": [False, True]}
    shop.change("listeners", shop.listeners[80], allowed_cidrs=None)

    guarded, friends = (site.api.create("security-groups", name=name)["id"] for name in ("vip", "friends"))
    port = site.api.find("ports", "other")
    site.api.update("ports", port["id"], security_groups=[*port["security_groups"], friends])
    incoming = {"security_group_id": guarded, "direction": "ingress"}
    for number, source in (80, {"remote_group_id": friends}), (81, {"remote_ip_prefix": f"{client}/32"}):
        site.api.create(
            "security-group-rules", protocol="tcp", port_range_min=number, port_range_max=number, **incoming | source
        )
    assert site.reaches("client", vip)
    site.api.update("ports", shop.balancer["vip_port_id"], security_groups=[guarded])
    assert let_in() == {"client": [False, True], "other": [True, False]}
    assert not site.reaches("client", vip)

    site.api.create("security-group-rules", protocol="icmp", **incoming)
    site.api.update("ports", port["id"], security_groups=port["security_groups"])
    assert let_in() == {"client": [False, True], "other": [False, False]}
    assert site.reaches("client", vip)
    counts = f"/ports/{shop.balancer['vip_port_id']}/drops"
    wait_for(lambda: site.api.call("GET", counts)["packets"], "what the VIP's groups dropped to be counted")
    shop.change("loadbalancers", shop.balancer, vip_sg_ids=[])
    assert let_in() == {"client": [True, True], "other": [True, True]}


def test_a_floating_ip_and_members_that_let_in_only_the_vip_s_group(shop):
    site, api = shop.site, shop.site.api
    public = site.public_network()
    site.router(shop.back, gateway=public)
    port = api.create("ports", network_id=shop.back["id"])
    floating = api.create("floatingips", floating_network_id=public["id"], port_id=port["id"])
    shop.balance(listener(80, shop.both()), vip_subnet_id=None, vip_port_id=port["id"])
    outside = {"client": "outside", "address": floating["floating_ip_address"]}
    assert shop.answers(**outside) == "aabb"

    front, back = (api.create("security-groups", name=name) for name in ("front", "back"))
    tcp = {"direction": "ingress", "protocol": "tcp"}
    api.create("security-group-rules", security_group_id=front["id"], **tcp)
    api.create("security-group-rules", security_group_id=back["id"], remote_group_id=front["id"], **tcp)
    for name in "ab":
        api.update("ports", api.find("ports", name)["id"], security_groups=[back["id"]])
    shop.change("loadbalancers", shop.balancer, vip_sg_ids=[front["id"]])
    assert shop.answers(**outside) == "aabb"

    shop.change("listeners", shop.listeners[80], timeout_member_connect=50)
    for each in front["security_group_rules"]:
        api.delete("security-group-rules", each["id"])
    site.settle()
    assert shop.ask(**outside)["status"] == 503

    shop.lb.expect(204, "DELETE", f"loadbalancers/{shop.balancer['id']}?cascade=true")
    site.settle()
    assert api.show("floatingips", floating["id"])["port_id"] == port["id"]
    assert not [name for host in ("host1", "host2") for name in site.namespaces(host) if name.startswith("qlbaas")]
    assert site.pids("host1", "haproxy") + site.pids("host2", "haproxy") == []


def test_ipv6_beside_ipv4(start_site):
    slaac = {"ipv6_ra_mode": "slaac", "ipv6_address_mode": "slaac"}
    site = start_site(hosts=2)
    with Shop(site, "fd00:1::/64", "fd00:2::/64", **slaac) as shop:
        four = site.api.create("subnets", network_id=shop.front["id"], cidr="10.1.0.0/24", ip_version=4)
        site.guest("both", "host1", shop.front)
        watched = shop.both(healthmonitor=HEALTH | {"http_version": 1.1})
        watched["members"][0] |= {"monitor_address": shop.addresses["b"]}
        allowed = listener(
            80, watched, allowed_cidrs=["fd00:1::/64", "10.1.0.0/24"], insert_headers={"X-Forwarded-For": "true"}
        )
        (further,) = shop.balance(allowed, additional_vips=[{"subnet_id": four["id"]}])["additional_vips"]

        shop.await_states(a="ONLINE", b="ONLINE")
        assert shop.answers() == shop.answers(client="both", address=further["ip_address"]) == "aabb"
        assert shop.ask()["headers"]["x-forwarded-for"] == shop.addresses["client"]
        shop.change("listeners", shop.listeners[80], allowed_cidrs=["10.1.0.0/24"])
        assert (shop.answers(1), shop.answers(2, "both", address=further["ip_address"])) == ("-", "ab")


def test_no_change_drops_a_connection_and_stats_only_rise(shop, tmp_path):
    site, lb, outcomes = shop.site, shop.lb, tmp_path / "outcomes"
    aside = site.network("10.3.0.0/24")
    shop.addresses["c"] = site.guest("c", "host1", aside)
    echo = echoing(shop, shop, "c")
    echo["default_pool"]["members"][0]["subnet_id"] = aside["subnet"]["id"]
    balancer = shop.balance(listener(80, shop.both(name="web")), echo)
    vip, web, totals = balancer["vip_address"], shop.pools["web"], []

    def stats():
        return lb.get(f"loadbalancers/{balancer['id']}/stats")

    def on_aside():
        return site.api.list("ports", device_id=f"lb-{balancer['id']}", network_id=aside["id"])

    changes = [
        lambda: lb.create("listeners", listener(81, shop.both()), loadbalancer_id=balancer["id"]),
        lambda: lb.create("healthmonitors", HEALTH, pool_id=web["id"]),
        lambda: lb.update("listeners", shop.listeners[80], allowed_cidrs=["10.1.0.0/24"], timeout_member_data=9000),
        lambda: lb.update("pools", web, session_persistence={"type": "SOURCE_IP"}),
        lambda: lb.expect(202, "PUT", f"pools/{web['id']}/members", {"members": [shop.member("b", 8081)]}),
        lambda: lb.update(
            "listeners",
            shop.listeners[80],
            default_pool_id=lb.create("pools", shop.both(), loadbalancer_id=balancer["id"])["id"],
        ),
        lambda: lb.expect(
            202, "PUT", f"pools/{shop.pools['echo']['id']}/members", {"members": [shop.member("a", 7000)]}
        ),
    ]
    echoing(shop, shop)
    with (
        outcomes.open("w") as log,
        site.background("client", *WEB, "load", vip, output=log) as load,
        calling(site, "client", vip) as held,
    ):
        for change in changes:
            change()
            shop.await_active()
            so_far = stats()["total_connections"]
            totals += [so_far, wait_for(lambda n=so_far: (now := stats()["total_connections"]) > n and now, "traffic")]
        assert on_aside()
        load.send_signal(signal.SIGINT)
        wait_for(lambda: not load.is_running(), "the client to stop")

    assert list(Counter(outcomes.read_text().splitlines())) == ["200"]
    assert held == {"busy": HELD, "idle": HELD}
    assert totals == sorted(totals)
    wait_for(lambda: not on_aside() and not stats()["active_connections"], "the port to go with its last connection")
    assert lb.get(f"listeners/{shop.listeners[7000]['id']}/stats")["total_connections"] >= 2 * HELD


def test_a_drain_keeps_connections_and_a_failover_keeps_the_vip(site):
    with Shop(site) as shop, ExitStack() as stack:
        site.api.update("hosts", site.host("host3")["id"], cordoned=True)
        sticky = shop.both(healthmonitor=HEALTH, session_persistence={"type": "APP_COOKIE", "cookie_name": "a#b$c"})
        balancer = shop.balance(listener(80, sticky, allowed_cidrs=["10.1.0.0/24"]), echoing(shop, stack))
        logins = {it["name"]: it["reply"]["set-cookie"] for it in shop.ask_each([{"path": "/login"}] * 2)}
        site.await_calm()
        first, second = site.where(balancer), site.standby(balancer)

        with calling(site, "client", balancer["vip_address"]) as outcomes:
            drain = begin(site, "drain", first)
            await_words(site, drain, f"{2 * HELD} connections of load balancer shop on {first}")
            assert site.where(balancer) == second
            assert {name: shop.answers(headers={"Cookie": it}) for name, it in logins.items()} == {
                "a": "aaaa",
                "b": "bbbb",
            }
        assert outcomes == {"busy": HELD, "idle": HELD}
        await_end(site, drain)
        assert not [name for name in site.namespaces(first) if name.startswith("qlbaas")]

        site.api.update("hosts", site.host(first)["id"], cordoned=False)
        site.await_calm()
        with calling(site, "client", balancer["vip_address"]) as outcomes:
            shop.lb.expect(202, "PUT", f"loadbalancers/{balancer['id']}/failover")
            wait_for(lambda: site.where(balancer) == first, "the move")
        assert outcomes == {"busy": HELD, "idle": HELD}

        wait_for(lambda: {it["status"] for it in site.api.list("relocations")} == {"DONE"}, "the move to end")
        site.await_calm()
        site.fault(first, "power-off")
        wait_for(lambda: site.where(balancer) == second, "the takeover")
        shop.await_active()
        shop.await_states(shop="ONLINE", a="ONLINE", b="ONLINE")
        assert shop.answers() == "aabb"
