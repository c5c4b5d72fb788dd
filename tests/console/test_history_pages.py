import pytest

from tests.console.visitor import Visitor, parse


@pytest.fixture(scope="module")
def network(shared_cloud):
    network = shared_cloud.member.create("networks", name="<i>before")
    shared_cloud.account("member").update("networks", network["id"], name="after", admin_state_up=False)
    shared_cloud.admin.create("networks", name="secret")
    return network


@pytest.fixture
def visitor(shared_cloud, network):
    with Visitor(shared_cloud) as visitor:
        visitor.log_in("netmuster-demo")
        yield visitor


def events(page):
    return [each.text for each in page.all(kind="event")]


def test_a_member_sees_who_changed_what_with_old_and_new_values(visitor, network):
    for path in ("/events?resource=after", f"/networks/{network['id']}"):
        changed, created = events(visitor.open(path))

        assert "user1 changed network after" in changed
        assert "name <i>before → after" in changed
        assert "admin_state_up true → false" in changed
        assert "demo created" in created
    assert "secret" not in visitor.open("/events").text


@pytest.mark.parametrize(("query", "count"), [("user=user1", 1), ("kind=update", 1), ("since=2999-01-01", 0)])
def test_filters(visitor, query, count):
    assert len(events(visitor.open(f"/events?{query}"))) == count


def test_an_administrator_sees_one_project_s_history_under_its_tabs(visitor, shared_cloud):
    visitor.log_in("netmuster")
    tabs = visitor.open(f"/quotas?project={shared_cloud.member.project_id}").one("subtabs")

    text = visitor.open(tabs.all("a")[-1]["href"]).text

    assert ("after" in text, "secret" in text, "secret" in visitor.open("/events").text) == (True, False, True)


def test_a_large_request_is_cut_short_and_has_a_page_of_its_own(visitor, shared_cloud):
    bulk = shared_cloud.member.expect(201, "POST", "/networks", {"networks": [{"name": f"n{n}"} for n in range(8)]})

    event = visitor.open("/events").all(kind="event")[0]

    assert (len(event.all(kind="values")), "And 3 more." in event.text) == (5, True)
    assert len(visitor.open(event.all("a")[-1]["href"]).all(kind="values")) == 8
    assert "name n7" in visitor.open(f"/networks/{bulk['networks'][-1]['id']}").all(kind="values")[0].text


def test_the_page_of_a_deleted_thing_leads_to_who_deleted_it(visitor, shared_cloud):
    id = shared_cloud.member.create("routers", name="brief")["id"]
    shared_cloud.member.delete("routers", id)

    gone = parse(visitor.get(f"{visitor.url}/routers/{id}").text)

    assert "demo deleted router brief" in events(visitor.open(gone.one("history")["href"]))[0]


def test_projects_changes_do_not_crowd_the_fleet_s_events_out_of_the_overview(visitor, shared_cloud):
    shared_cloud.join("a")
    for _ in range(8):
        shared_cloud.member.create("networks")
    visitor.log_in("netmuster")

    text = " ".join(events(visitor.open()))

    assert ("a joined" in text, "created network" in text) == (True, False)
    assert "a joined" not in str(shared_cloud.admin.get("/events?fleet=false"))
    shared_cloud.member.refused(400, "GET", "/events?fleet=true")
