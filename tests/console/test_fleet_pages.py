"""A fleet that is too large for cards, with lists that are too long for a page."""

import pytest

from netmuster.client.waiting import wait_for
from tests.console.visitor import Visitor

pytestmark = pytest.mark.slow

DEAD = ["sim28", "sim29"]


@pytest.fixture(scope="module")
def fleet(shared_cloud):
    admin, first = shared_cloud.admin, shared_cloud.join("first", zone="small")
    token = admin.create("join_tokens", admit=True, uses=30)["token"]
    hosts = {f"sim{n}": shared_cloud.new_host(f"sim{n}", "large", "l2", token) for n in range(30)}
    for host in hosts.values():
        host.begin_linking()
    wait_for(lambda: shared_cloud.status()["hosts"]["in_sync"] == 31, "the hosts")
    shared_cloud.routers(60)
    for host in list(hosts.values())[:14]:
        admin.update("hosts", host.id, cordoned=True)
    admin.update("hosts", hosts[DEAD[0]].id, cordoned=True)
    for name in DEAD:
        hosts[name].die()
    return hosts | {"first": first}


@pytest.fixture(scope="module")
def visitor(shared_cloud, fleet):
    with Visitor(shared_cloud) as visitor:
        visitor.log_in("netmuster")
        yield visitor


def named_links(element):
    """Those that the keyboard reaches."""
    return [link.text for link in element.all("a") if link["tabindex"] != "-1"]


def test_dead_hosts_get_cards_before_cordoned_ones(visitor):
    zone = visitor.open().one("zone-large")

    assert [card.text.split()[:2] for card in zone.all(kind="card")][:3] == [
        *([name, "dead"] for name in DEAD),
        ["sim0", "cordoned"],
    ]
    assert "4 more cordoned" in zone.text


def test_every_host_of_a_large_zone_is_named_in_its_list(visitor, fleet):
    (link,) = (it for it in visitor.open().all("a") if it.text == "List all 30 hosts")

    names = named_links(visitor.open(link["href"]).one("listed"))

    assert (names[:2], set(names)) == (DEAD, fleet.keys() - {"first"})


@pytest.mark.parametrize(("find", "count"), [("sim", 30), ("SIM2", 11), ("cordoned", 15), ("healthy", 28), ("dead", 2)])
def test_each_host_that_is_found_is_named_and_reached_by_the_keyboard(visitor, find, count):
    page = visitor.open(f"?find={find}")

    (found,) = page.all(id="listed") + page.all(id="zones")
    assert sum(name.startswith("sim") for name in named_links(found)) == count


def test_a_dead_host_is_not_called_healthy(visitor, fleet):
    (figures,) = (it.text.split() for it in visitor.open().all(kind="figures"))
    dead, living = (
        visitor.open(f"/hosts/{fleet[name].id}").one("facts").all(kind="card")[-1] for name in (DEAD[0], "first")
    )

    assert [figures[figures.index(key) + 1] for key in ("alive", "healthy")] == ["29", "29"]
    assert (dead["class"], dead.all("strong")[0].text) == ("card idle", "Health unknown")
    assert (living["class"], living.text) == ("card good", "Healthy")


def test_cordon_and_uncordon_each_keep_their_place(visitor, fleet):
    def buttons(name):
        form = visitor.open(f"/hosts/{fleet[name].id}").one("cordoning")
        return [(it.text, it["value"], "disabled" not in it.attributes) for it in form.all("button")]

    assert buttons("first") == [("Cordon", "True", True), ("Uncordon", "False", False)]
    assert buttons("sim0") == [("Cordon", "True", False), ("Uncordon", "False", True)]


def test_the_map_finds_a_host_in_either_case(visitor):
    assert "around sim2." in visitor.open("/map?around=SIM2").text


@pytest.mark.parametrize(("path", "table"), [("/work", "work"), ("/hosts/{}", "work"), ("/hosts/{}/drain", "moves")])
def test_pages_hold_the_whole_list(visitor, shared_cloud, fleet, path, table):
    pages = visitor.follow(path.format(fleet["first"].id), "page-next")

    links = [it["href"] for page in pages for it in page.one(table).all("a") if "/work/" in it["href"]]
    assert len(links) == len(set(links))
    assert {f"/console/work/{it['resource_id']}" for it in shared_cloud.admin.get("/placements")} <= set(links)
    assert [page.one("pager-page").text.split()[0] for page in pages] == ["1", "51"]


@pytest.mark.parametrize(("number", "first"), [("99", "51"), ("9" * 5000, "51"), ("0", "1"), ("-1", "1"), ("²", "1")])
def test_a_page_that_does_not_exist_gives_the_nearest(visitor, number, first):
    assert visitor.open(f"/work?page={number}").one("pager-page").text.split()[0] == first


def test_events_go_back_to_the_first_and_forward_again(visitor, shared_cloud):
    def ids(pages):
        return [it["id"].removeprefix("event-") for page in pages for it in page.one("timeline").all(kind="event")]

    pages = visitor.follow("/events", "older")
    returning = visitor.follow(pages[-1].one("newer")["href"], "newer")

    seen = ids(pages)
    assert len(pages) > 1
    assert seen == [each["id"] for each in reversed(shared_cloud.admin.get("/events")) if each["id"] <= seen[0]]
    assert ids(returning[:1]) == ids(pages[-2:-1])


def test_a_router_with_no_ports_is_found(visitor, shared_cloud):
    router = shared_cloud.member.create("routers", name="lonely")

    row = visitor.open("/work?find=lone").one(f"work-{router['id']}")

    assert "lonely router needs no host" in row.text
    assert "nothing to run yet" in visitor.open(row.all("a")[0]["href"]).text


def test_admitting_twice_is_a_success_unless_the_addresses_differ(cloud):
    host = cloud.join("late", admit=False, roles="l2")
    with Visitor(cloud) as visitor:
        visitor.log_in("netmuster")
        action, csrf = f"{visitor.url}/hosts/{host.id}/admit", visitor.csrf()

        replies = [
            visitor.post(action, {"csrf": csrf, "address": it}) for it in (host.address, host.address, "192.0.2.250")
        ]

    assert [reply.status_code for reply in replies] == [200, 200, 409]
    assert "already a member" in replies[-1].text
