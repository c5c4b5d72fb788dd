"""No request is answered with a 500, and a refused one changes nothing."""

import pytest

from netmuster.server.store import tables

ODD_VALUES = [None, True, -1, 10**30, 1.5, "", "a\0b", "x" * 256, [None], [{}], {"a": 1}]


@pytest.fixture(scope="module")
def existing(shared_cloud):
    network, subnet = shared_cloud.admin.network_with_subnet()
    return {"network": network, "subnet": subnet, "port": shared_cloud.admin.create("ports", network_id=network["id"])}


@pytest.mark.parametrize("kind", ["network", "subnet", "port"])
@pytest.mark.slow
def test_odd_values_in_every_attribute(shared_cloud, existing, kind):
    admin, schemas = shared_cloud.admin, shared_cloud.admin.expect(200, "GET", "^/openapi")["components"]["schemas"]
    network = {"network_id": existing["network"]["id"]}
    required = {"network": {}, "subnet": network | {"ip_version": 4, "cidr": "10.1.0.0/24"}, "port": network}[kind]
    failed = []
    for key in schemas[f"{kind.title()}Create"]["properties"]:
        for value in ODD_VALUES:
            reply = admin.request("POST", f"/{kind}s", {kind: required | {key: value}})
            if reply.status_code == 201:
                admin.delete(f"{kind}s", reply.json()[kind]["id"])
            elif reply.status_code != 400:
                failed.append((key, str(value)[:20], reply.status_code))
    assert failed == []
    assert [each["id"] for each in admin.get(f"/{kind}s")] == [existing[kind]["id"]]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "body"),
        (b'{"network": ', "Malformed"),
        (b'{"network": {"name": "\xff"}}', "Malformed"),
        (b'{"network": {"name": "\\ud800"}}', "Malformed"),
        (b'{"network": {"mtu": 1e999}}', "Malformed"),
        pytest.param(b"[" * 10**5, "Malformed", id="deep"),
        ([], "network"),
        ({"network": []}, "network"),
        ({"networks": []}, "network"),
        ({"network": {}, "extra": 1}, "extra"),
        ({"network": {"colour": "red"}}, "colour"),
        ({"network": {"status": "DOWN"}}, "status"),
        ({"network": {"name": "x" * 256}}, "name"),
        ({"network": {"shared": "perhaps"}}, "shared"),
    ],
)
def test_a_bad_body_is_told_its_fault(shared_cloud, existing, body, cause):
    before = shared_cloud.rows(tables.networks), shared_cloud.rows(tables.tasks)

    for call in [("POST", "/networks"), ("PUT", f"/networks/{existing['network']['id']}")]:
        assert cause in shared_cloud.admin.refused(400, *call, body)["message"]

    assert (shared_cloud.rows(tables.networks), shared_cloud.rows(tables.tasks)) == before


@pytest.mark.parametrize(
    ("status", "method", "path"),
    [
        (404, "GET", "/nothing"),
        (404, "GET", "/networks/n1"),
        (404, "GET", "/networks/%ff"),
        (400, "GET", "/networks/%00"),
        (400, "GET", "/networks?name=%00"),
        (404, "GET", "/networks?limit=1&marker=junk"),
        (404, "GET", "/extensions/nothing"),
        (405, "PATCH", "/networks"),
        (400, "GET", "/networks?mtu=big"),
        (400, "GET", f"/networks?limit={10**30}"),
        (400, "GET", "/networks?sort_key=name"),
        (400, "GET", "/networks?sort_key=name&sort_dir=up"),
        (400, "GET", "/networks?sort_key=subnets&sort_dir=asc"),
        (400, "GET", "/subnets?shared=perhaps"),
        (400, "GET", "/ports?fixed_ips=junk"),
    ],
)
def test_bad_paths_and_queries(shared_cloud, status, method, path):
    assert shared_cloud.admin.refused(status, method, path)["message"]


@pytest.mark.parametrize("collection", ["networks", "subnets", "ports", "hosts", "agents", "join_tokens"])
def test_every_attribute_as_filter_and_sort_key(shared_cloud, existing, collection):
    admin = shared_cloud.admin
    shared_cloud.join(collection, admit=False)
    first = admin.get(f"/{collection}")[0]

    for key in first:
        for query in (f"{key}=1", f"sort_key={key}&sort_dir=desc&limit=1&marker={first['id']}"):
            assert admin.request("GET", f"/{collection}?{query}").status_code in (200, 400), query


def test_a_body_that_is_too_large(shared_cloud):
    assert "bytes" in shared_cloud.admin.refused(413, "POST", "/networks", b" " * (4 * 2**20 + 1))["message"]


@pytest.mark.parametrize("host", ["[", "a:b", ""])
def test_a_malformed_host_header(shared_cloud, host):
    assert shared_cloud.anonymous.request("GET", "^/", headers={"Host": host}).status_code < 500


@pytest.mark.parametrize("depth", [20, 40, *range(960, 1000, 8)])
def test_a_deeply_nested_profile_cannot_spoil_the_list(shared_cloud, existing, depth):
    admin, path = shared_cloud.admin, f"/ports/{existing['port']['id']}"
    profile = b'{"a":' * depth + b"1" + b"}" * depth

    reply = admin.request("PUT", path, b'{"port": {"binding:profile": %s}}' % profile)

    assert (reply.status_code, admin.request("GET", "/ports").status_code) == (200 if depth == 20 else 400, 200)
