"""The engine behind every collection, seen through networks."""

import pytest

from netmuster.server.networks.networks import Networks

TAGS = {"a": ["red"], "b": ["blue", "red"], "c": ["blue"], "d": [], "": []}


@pytest.fixture(scope="module")
def listed(shared_cloud):
    caller = shared_cloud.account("member", "listed")
    for name, tags in TAGS.items():
        network = caller.create("networks", name=name, admin_state_up=name != "b", mtu=1380 if name < "c" else 1300)
        caller.expect(200, "PUT", f"/networks/{network['id']}/tags", {"tags": tags})
    return caller


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("name=a&name=c", ["a", "c"]),
        ("name=", [""]),
        ("mtu=1380&admin_state_up=False", ["b"]),
        ("tags=red,blue", ["b"]),
        ("tags-any=red,blue", ["a", "b", "c"]),
        ("not-tags=red,blue", ["", "a", "c", "d"]),
        ("not-tags-any=red,blue", ["", "d"]),
        ("tags=blue&limit=1", ["b"]),
        ("tenant_id=another", []),
    ],
)
def test_filters_come_before_paging(listed, query, names):
    found = listed.get(f"/networks?{query}&sort_key=name&sort_dir=asc&fields=name")

    assert found == [{"name": name} for name in names]


@pytest.mark.parametrize("limit", [1, 2, 5, 6])
def test_pages_follow_several_sort_keys(listed, limit):
    path = f"/networks.json?sort_key=mtu&sort_dir=asc&sort_key=name&sort_dir=desc&limit={limit}"

    for found in (listed.pages(path), listed.pages(f"{path}&page_reverse=true", "previous")):
        assert [each["name"] for each in found] == ["d", "c", "b", "a", ""]


@pytest.mark.parametrize("direction", ["asc", "desc"])
@pytest.mark.parametrize("key", ["provider:segmentation_id", "admin_state_up", "tenant_id"])
def test_pages_cross_nulls_and_ties(shared_cloud, listed, key, direction):
    admin, path = shared_cloud.admin, f"/networks?sort_key={key}&sort_dir={direction}"
    admin.create("networks", {"provider:network_type": "local"})

    assert admin.pages(f"{path}&limit=2") == admin.get(path)


def test_tags(shared_cloud):
    member = shared_cloud.member
    path = f"/networks/{member.create('networks')['id']}/tags"

    member.expect(201, "PUT", f"{path}/a%2Fb")
    member.expect(200, "POST", path, {"tags": ["z", "a/b"]})

    assert member.get(path) == ["a/b", "z"]
    member.expect(204, "GET", f"{path}/z")
    member.expect(204, "DELETE", f"{path}/z")
    member.refused(404, "GET", f"{path}/z")
    member.refused(400, "POST", path, {"tags": [str(n) for n in range(50)]})
    member.expect(204, "DELETE", path)
    assert member.get(path) == []


def test_a_change_can_depend_on_the_revision(shared_cloud):
    member = shared_cloud.member
    call = "PUT", f"/networks/{member.create('networks')['id']}", {"network": {"name": "new"}}

    assert member.expect(200, *call, {"If-Match": "revision_number=1"})["network"]["revision_number"] == 2
    member.expect(412, *call, {"If-Match": "revision_number=1"})
    member.expect(400, *call, {"If-Match": "junk"})


def test_a_bulk_create_is_all_or_nothing(shared_cloud):
    member = shared_cloud.member
    network, _ = member.network_with_subnet("10.0.0.0/29")
    port = {"network_id": network["id"]}

    member.refused(409, "POST", "/ports", {"ports": [port] * 6})
    member.refused(400, "POST", "/ports", {"ports": [port, port | {"name": 5}]})

    assert member.get("/ports") == []
    made = member.expect(201, "POST", "/ports", {"ports": [port] * 5})["ports"]
    assert [each["fixed_ips"][0]["ip_address"] for each in made] == [f"10.0.0.{n}" for n in range(2, 7)]


def test_tags_may_come_with_a_creation(cloud):
    admin, tags = cloud.admin, {"tags": ["born", "a", "born"]}
    network, subnet = admin.network_with_subnet(network=tags | {"router:external": True}, **tags)
    bulk = [{"port": {"network_id": network["id"]} | tags}, {"network_id": network["id"]}]
    port, untagged = admin.expect(201, "POST", "/ports", {"ports": bulk})["ports"]
    made = {"networks": network, "subnets": subnet, "ports": port}
    made |= {collection: admin.create(collection, tags) for collection in ("routers", "qos/policies")}
    made["floatingips"] = admin.create("floatingips", tags, floating_network_id=network["id"])

    for collection, row in made.items():
        assert (row["tags"], [it["id"] for it in admin.get(f"/{collection}?tags=born")]) == (["a", "born"], [row["id"]])
    assert untagged["tags"] == []
    assert admin.get(f"/policies/{made['qos/policies']['id']}/tags") == ["a", "born"]
    for wrong in ([""], "a", [str(n) for n in range(51)]):
        admin.refused(400, "POST", "/networks", {"network": {"tags": wrong}})
    admin.refused(400, "PUT", f"/networks/{network['id']}", {"network": tags})


def test_a_member_cannot_tell_a_project_that_exists_from_one_that_does_not(shared_cloud):
    bodies = ({"network": {"project_id": id}} for id in (shared_cloud.admin.project_id, "unknown"))
    first, second = (shared_cloud.member.refused(400, "POST", "/networks", each) for each in bodies)

    assert first == second


def test_service_providers_are_those_that_collections_declare(shared_cloud, monkeypatch):
    monkeypatch.setattr(Networks, "providers", {"WIRE": ["copper", "glass"]})

    assert shared_cloud.member.get("/service-providers?service_type=WIRE") == [
        {"service_type": "WIRE", "name": "copper", "default": True},
        {"service_type": "WIRE", "name": "glass", "default": False},
    ]


@pytest.mark.parametrize("path", ["/security-groups", "/fwaas/firewall_groups"])
def test_an_administrator_finds_the_default_group_of_a_project_that_has_not_looked_yet(cloud, path):
    admin, project_id = cloud.admin, cloud.admin.create("v3/projects", name="new")["id"]

    assert cloud.member.get(f"{path}?project_id={project_id}") == []
    assert admin.get(f"{path}?project_id=invented") == []
    assert {each["project_id"] for each in admin.get(path)} == {admin.project_id, cloud.member.project_id}
    assert [each["name"] for each in admin.get(f"{path}?tenant_id={project_id}")] == ["default"]
    admin.expect(204, "DELETE", f"/v3/projects/{project_id}")
