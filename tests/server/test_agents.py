"""Reading agents, of both kinds. The fleet is shared, and no test changes it."""

import re

import pytest

KEYS = {
    *("admin_state_up", "agent_type", "alive", "availability_zone", "binary", "configurations", "created_at"),
    *("description", "heartbeat_timestamp", "host", "id", "resources_synced", "started_at", "topic"),
}
KINDS = {"DHCP agent": "dhcp", "Linux bridge agent": "l2", "Midonet agent": "mido"}
MIDONET = "a-mido b-mido c-mido"


@pytest.fixture(scope="module")
def admin(shared_cloud):
    first = shared_cloud.join("a", roles="l2,dhcp")
    shared_cloud.join("b", roles="l2,dhcp", zone="east", admit=False)
    shared_cloud.join("c", roles="l2").die()
    shared_cloud.admin.update("agents", first.agent("DHCP agent")["id"], admin_state_up=False, description="odd")
    shared_cloud.admin.update("agents", first.id, description="odd")
    return shared_cloud.admin


def ids(agents):
    return [agent["id"] for agent in agents]


def test_list_and_show_have_the_same_keys_for_every_kind(admin):
    agents = admin.expect(200, "GET", "/agents.json")["agents"]

    assert len(agents) == 8
    for agent in agents:
        shown = admin.expect(200, "GET", f"/agents/{agent['id']}.json")["agent"]
        assert agent.keys() == shown.keys() == KEYS
        assert (shown["id"], shown["resources_synced"]) == (agent["id"], None)
        assert re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", shown["started_at"])
    assert {(each["agent_type"], each["binary"], each["topic"]) for each in agents} == {
        ("Midonet agent", "midolman", None),
        ("Linux bridge agent", "netmuster-l2-agent", "N/A"),
        ("DHCP agent", "netmuster-dhcp-agent", "dhcp_agent"),
    }


def test_midonet_agents_come_last_and_lack_what_midonet_lacks(admin):
    for agent in admin.get("/agents")[-3:]:
        assert (agent["binary"], agent["admin_state_up"]) == ("midolman", True)
        assert agent["host"] is agent["heartbeat_timestamp"] is None


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("admin_state_up=False", "a-dhcp"),
        ("admin_state_up=true&availability_zone=nova", "a-l2 a-mido c-l2 c-mido"),
        ("agent_type=DHCP Agent", "a-dhcp b-dhcp"),
        ("agent_type=Midonet agent", MIDONET),
        ("alive=false", "c-l2 c-mido"),
        ("availability_zone=east", "b-dhcp b-l2 b-mido"),
        ("binary=midolman", MIDONET),
        ("description=odd", "a-dhcp a-mido"),
        ("host=a&host=c", "a-dhcp a-l2 c-l2"),
        ("topic=N/A&alive=True", "a-l2 b-l2"),
        ("host=nobody", ""),
    ],
)
def test_filters(admin, query, expected):
    found = [
        f"{each['host'] or each['configurations']['hostname']}-{KINDS[each['agent_type']]}"
        for each in admin.get(f"/agents?{query}")
    ]
    assert sorted(found) == expected.split()


def test_the_id_filter_and_fields(admin):
    first, *_, last = ids(admin.get("/agents"))

    assert admin.get(f"/agents?id={last}&id={first}&fields=id") == [{"id": first}, {"id": last}]
    assert admin.get(f"/agents/{last}?fields=binary&fields=host") == {"binary": "midolman", "host": None}


@pytest.mark.parametrize("direction", ["asc", "desc"])
def test_sorting_mixes_the_kinds_and_takes_null_as_least(admin, direction):
    hosts = [each["host"] for each in admin.get(f"/agents?sort_key=host&sort_dir={direction}")]

    assert hosts[:: 1 if direction == "asc" else -1] == [None, None, None, "a", "a", "b", "b", "c"]


@pytest.mark.parametrize(
    "query", ["", "alive=true", "sort_key=availability_zone&sort_dir=desc", "sort_key=topic&sort_dir=asc"]
)
def test_pages_add_up_to_the_list_in_both_directions(admin, query):
    whole = ids(admin.get(f"/agents?{query}"))

    assert ids(admin.pages(f"/agents?{query}&limit=3&fields=id")) == whole
    assert ids(admin.pages(f"/agents?{query}&limit=3&page_reverse=True", "previous")) == whole


@pytest.mark.parametrize("query", ["alive=maybe", "colour=red", "limit=-1", "sort_key=configurations&sort_dir=asc"])
def test_a_bad_query_is_refused(admin, query):
    admin.refused(400, "GET", f"/agents?{query}")


@pytest.mark.parametrize("key", sorted(KEYS - {"admin_state_up", "description"}))
def test_all_else_is_read_only(admin, key):
    agent = admin.get("/agents")[0]

    assert key in admin.refused(400, "PUT", f"/agents/{agent['id']}", {"agent": {key: agent[key]}})["message"]


def test_missing_agents(admin):
    for call in [("GET", "/agents/junk"), ("PUT", "/agents/junk", {"agent": {}}), ("DELETE", "/agents/junk")]:
        assert admin.refused(404, *call)["type"] == "AgentNotFound"


def test_others_than_administrators(admin, shared_cloud):
    member, first, last = shared_cloud.member, *ids(admin.get("/agents"))[::7]

    assert member.get("/agents") == []
    shared_cloud.anonymous.refused(401, "GET", "/agents")
    for path in (f"/agents/{first}", f"/agents/{last}"):
        member.refused(404, "GET", path)
        member.refused(404, "DELETE", path)
        member.refused(403, "PUT", path, {"agent": {"description": "mine"}})


@pytest.mark.parametrize(
    "alias", ["agent", "agent-membership", "agent-resources-synced", "dhcp_agent_scheduler", "provider", "binding"]
)
def test_extensions(admin, alias):
    shown = admin.get(f"/extensions/{alias}.json")

    assert shown in admin.get("/extensions")
    assert shown.keys() == {"alias", "name", "description", "updated", "links"}
