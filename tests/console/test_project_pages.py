"""What a tenant sees."""

from collections import Counter

import pytest

from netmuster.client.waiting import wait_for
from netmuster.console import estate
from netmuster.model import drops
from tests.console.estates import shop
from tests.console.visitor import Visitor


@pytest.fixture(scope="module")
def made(shared_cloud):
    shared_cloud.join("secret-host")
    made = shop(shared_cloud, "secret-host")
    shared_cloud.admin.create("networks", name="secret-network")
    subnet = {"subnet_id": made.web["fixed_ips"][0]["subnet_id"], "protocol": "HTTP"}
    made.pool = shared_cloud.member.create("lb/pools", subnet, name="old", lb_method="ROUND_ROBIN")
    shared_cloud.member.create("lb/vips", subnet, pool_id=made.pool["id"], protocol_port=80)
    shared_cloud.member.create("lb/members", pool_id=made.pool["id"], address="10.1.0.9", protocol_port=80)
    wait_for(lambda: {it["status"] for it in shared_cloud.member.get("/floatingips")} == {"ACTIVE"}, "the shop")
    return made


@pytest.fixture(scope="module")
def member(shared_cloud, made):
    with Visitor(shared_cloud) as visitor:
        visitor.log_in("netmuster-demo")
        yield visitor


@pytest.fixture(scope="module")
def admin(shared_cloud, made):
    with Visitor(shared_cloud) as visitor:
        visitor.log_in("netmuster")
        yield visitor


@pytest.fixture
def own_shop(cloud):
    """With a member's visit, for a test that changes the drawing or leaves something deleted in the history."""
    cloud.join("a")
    made = shop(cloud)
    with Visitor(cloud) as visitor:
        visitor.log_in("netmuster-demo")
        yield made, visitor


def test_the_drawing_hangs_each_thing_where_it_belongs(member, made):
    page = member.open()

    router = page.one(f"from-{made.public['id']}-routed").one(f"router-{made.router['id']}")
    front, back = (router.one(f"network-{it['id']}") for it in (made.front, made.back))
    assert [chip.text.split()[0] for chip in front.all(kind="chip")] == ["old", "shop", "web"]
    assert front.one(f"chip-{made.web['id']}").text.split()[1:] == [
        made.floating["fixed_ip_address"],
        made.floating["floating_ip_address"],
    ]
    assert f"{made.forwarder['floating_ip_address']}:2222" in back.one(f"chip-{made.db['id']}").text
    assert page.one("from-nowhere").text.startswith("No router backups 10.9.0.0/24 shared with you archiver")


def test_an_administrator_gets_the_same_drawing(member, admin, shared_cloud):
    def things(page):
        return [it["id"] for it in page.one("drawing").all("a")]

    link = admin.open("/projects").one(f"project-{shared_cloud.member.project_id}").all("a")[0]

    assert things(admin.open(link["href"])) == things(member.open())


def test_every_link_that_a_member_is_shown_works_and_tells_of_no_host(member, made):
    seen, waiting = {}, ["/console"]
    while waiting:
        if (path := waiting.pop()) not in seen and len(seen) < 200:
            page = seen[path] = member.open(path)
            waiting += [it["href"] for it in page.all("a") if it["href"].startswith("/") and "?" not in it["href"]]

    assert [it.text for it in seen["/console"].one("tabs").all("a")] == [
        "Networks",
        "Groups",
        "Quotas",
        "Trace",
        "History",
    ]
    kinds = {path.split("/")[2] for path in seen if path.count("/") == 3}
    assert kinds >= {"networks", "routers", "ports", "floatingips", "loadbalancers", "pools", "groups"}
    for path, page in seen.items():
        assert "secret" not in page.text, path
        # An update tells elements apart by their ids.
        assert [id for id, count in Counter(it["id"] for it in page.all()).items() if id and count > 1] == [], path


def test_what_is_shared_is_marked_for_both_sides(cloud, own_shop):
    made, member = own_shop
    ours, theirs = cloud.member, cloud.account("member", "neighbour")
    lent, group = (
        ours.network_with_subnet("10.8.0.0/24", {"name": "lent"})[0],
        theirs.create("security-groups", name="x"),
    )
    for owner, target, type, it in ((ours, theirs, "network", lent), (theirs, ours, "security_group", group)):
        policy = {"object_type": type, "object_id": it["id"], "target_tenant": target.project_id}
        owner.create("rbac-policies", policy, action="access_as_shared")
    guest = theirs.create("ports", network_id=lent["id"])

    network = member.open().one(f"network-{lent['id']}")

    assert "shared by you" in network.text
    assert "another project's" in network.one(f"chip-{guest['id']}").text
    for port, is_own in ((guest, False), (made.web, True)):
        page = member.open(f"/ports/{port['id']}")
        assert ("another project's" not in page.all("h1")[0].text, "Trace from here" in page.text) == (is_own, is_own)
    assert "shared with you" in member.open("/groups").one(f"group-{group['id']}").text
    assert "shared" not in member.open("/groups").one(f"group-{made.group['id']}").text
    assert "external" in member.open(f"/networks/{made.public['id']}").all("h1")[0].text


def test_rules_are_in_words(member, made):
    for path in ("/groups", f"/groups/{made.group['id']}", f"/ports/{made.web['id']}"):
        assert "in IPv4 tcp 80 from 0.0.0.0/0" in member.open(path).text
    assert "in IPv6 anything from the group default" in member.open(f"/ports/{made.db['id']}").text


def test_an_unused_floating_ip_is_on_its_outside_network_and_can_be_found(cloud, own_shop):
    made, member = own_shop
    spare = cloud.member.create("floatingips", floating_network_id=made.public["id"])
    address = spare["floating_ip_address"]

    assert member.open().all(kind="outside")[0].text == f"public external {address} unused"
    assert member.open(f"?find={address}").one("drawing").text == f"public external {address} unused"


def test_a_port_s_page_counts_what_was_dropped(member, shared_cloud, made):
    count = {"cause": "security_groups", "direction": "ingress", "resource_id": made.db["id"], "rule_id": None}
    report = {"series": "one", "number": 1, "counts": [count | {"packets": 1200, "bytes": 99}]}

    shared_cloud.hosts[0].simulated.link.calls(drops.CALL, report).result()

    assert "security groups in 1,200 99" in member.open(f"/ports/{made.db['id']}").one("drops").text


def test_a_full_quota_comes_first(member, shared_cloud):
    shared_cloud.admin.update("quotas", shared_cloud.member.project_id, loadbalancer=1, network=-1)

    page = member.open("/quotas")

    assert page.all(kind="quotas")[0].all("li")[0].text == "load balancer full 1 of 1"
    assert page.one("quota-network").text.endswith("with no limit")


def test_two_ends_are_picked_from_the_drawing(member, made):
    first = member.open(member.open().one("pick")["href"])
    second = member.open(first.one(f"node-{made.db['id']}")["href"])
    third = member.open(second.one(f"node-{made.floating['id']}-{made.web['id']}")["href"])

    assert second.one("picking").text.startswith("From db")
    assert [third.one(end)["value"] for end in ("from", "to")] == [made.db["id"], made.floating["floating_ip_address"]]


@pytest.fixture(scope="module")
def crowded(shared_cloud):
    """Another project, with 25 networks, and 150 ports on the one that two routers share."""
    owner = shared_cloud.account("member", "crowded")
    owner.expect(201, "POST", "/networks", {"networks": [{"name": f"net{n}"} for n in range(24)]})
    network, _ = owner.network_with_subnet("10.5.0.0/23", {"name": "big"}, enable_dhcp=False)
    ports = [{"name": f"vm{n}", "network_id": network["id"]} for n in range(152)]
    *ports, one, other = owner.expect(201, "POST", "/ports", {"ports": ports})["ports"]
    for port in (one, other):
        owner.expect(
            200, "PUT", f"/routers/{owner.create('routers')['id']}/add_router_interface", {"port_id": port["id"]}
        )
    return f"/networks?project={owner.project_id}", ports


def test_a_large_drawing_is_cut_and_paged_and_says_so(admin, crowded):
    pages = admin.follow(crowded[0], "page-next")

    big, *others = (it for page in pages for it in page.all("section", kind="network"))
    assert [it.text for it in others] == [f"net{n}" for n in range(24)]
    assert (len(pages), len(big.all(kind="chip")), big.all(kind="more")[0].text) == (2, 48, "And 102 more · 102 down")
    assert "big is drawn above" in pages[0].text
    listed = admin.follow(big.all(kind="more")[0].all("a")[0]["href"], "page-next")
    assert sum(len(page.one("ports").all("a")) for page in listed) == 152


@pytest.mark.parametrize("most", [2000, 20])
def test_find_reaches_a_port_that_is_not_drawn(admin, crowded, monkeypatch, most):
    monkeypatch.setattr(estate, "MOST_PORTS", most)
    path, port = crowded[0], crowded[1][149]

    assert ("Only the first 20 ports" in admin.open(path).text) == (most == 20)
    for find in ("vm149", port["id"], port["fixed_ips"][0]["ip_address"]):
        assert [it["id"] for it in admin.open(f"{path}&find={find}").all(kind="chip")] == [f"chip-{port['id']}"]


def test_with_every_optional_plugin_off(cloud):
    cloud.start(default={"service_plugins": ""})
    port = cloud.member.router_port()

    with Visitor(cloud) as visitor:
        visitor.log_in("netmuster-demo")
        assert visitor.open().one(f"router-{port['device_id']}").one(f"network-{port['network_id']}")
        for path in ("/groups", "/quotas", "/trace", "/events", f"/ports/{port['id']}"):
            visitor.open(path)
        assert visitor.get(f"{visitor.url}/loadbalancers/{port['id']}").status_code == 404
