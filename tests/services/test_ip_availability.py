import pytest

from netmuster.extensions.server import Transaction

PATH = "/network-ip-availabilities"


@pytest.fixture
def admin(shared_cloud):
    return shared_cloud.admin


def figures(found):
    details = found["ip_availability_details"]
    inside = (
        details[f"{what}_ips_in_{where}"] for where in ("subnet", "allocation_pool") for what in ("total", "used")
    )
    return found["total_ips"], found["used_ips"], *inside


def pools(*ranges):
    return {"allocation_pools": [{"start": f"10.0.0.{start}", "end": f"10.0.0.{end}"} for start, end in ranges]}


@pytest.mark.parametrize(
    ("cidr", "options", "taken", "expected"),
    [
        ("10.0.0.0/24", {}, [], (253, 0, 254, 0, 253, 0)),
        ("10.0.0.0/24", {}, ["10.0.0.7"], (253, 1, 254, 1, 253, 1)),
        ("10.0.0.0/24", {}, ["10.0.0.1", "10.0.0.7"], (253, 2, 254, 2, 253, 1)),
        ("10.0.0.0/24", {"gateway_ip": None}, ["10.0.0.1"], (254, 1, 254, 1, 254, 1)),
        ("10.0.0.0/24", {"gateway_ip": None} | pools((2, 254)), ["10.0.0.1"], (253, 1, 254, 1, 253, 0)),
        ("10.0.0.0/24", pools((100, 109), (9, 10)), [f"10.0.0.{n}" for n in (8, 9, 11, 109)], (12, 4, 254, 4, 12, 2)),
        ("10.0.0.0/24", pools(), ["10.0.0.7"], (256, 1, 254, 1, 0, 0)),
        ("10.0.0.0/31", {"gateway_ip": None}, ["10.0.0.0"], (2, 1, 2, 1, 2, 1)),
        ("2001:db8::/32", {}, ["2001:db8::1", "2001:db8:ffff::"], (2**96 - 2, 2, 2**96 - 1, 2, 2**96 - 2, 1)),
    ],
)
def test_a_subnet_is_counted_exactly(admin, cidr, options, taken, expected):
    network, subnet = admin.network_with_subnet(cidr, enable_dhcp=False, name="only", **options)
    admin.create("ports", network_id=network["id"], fixed_ips=[{"ip_address": address} for address in taken])

    found = admin.get(f"{PATH}/{network['id']}")

    (part,) = found["subnet_ip_availability"]
    assert figures(found) == figures(part) == expected
    assert part.items() >= {"subnet_id": subnet["id"], "subnet_name": "only", "cidr": cidr}.items()
    assert admin.get(f"{PATH}?network_id={network['id'].upper()}") == [found]


def test_a_list_is_filtered_and_ip_version_narrows_the_sums(shared_cloud, admin):
    member = shared_cloud.account("member", "filtered")
    both, _ = member.network_with_subnet(network={"name": "both"}, enable_dhcp=False)
    member.create("subnets", network_id=both["id"], cidr="2001:db8::/64", ip_version=6, enable_dhcp=False)
    port = member.create("ports", network_id=both["id"])
    member.create("networks", name="bare")

    def listed(query=""):
        found = admin.get(f"{PATH}?project_id={member.project_id}&{query}")
        return {
            it["network_name"]: (it["total_ips"], it["used_ips"], len(it["subnet_ip_availability"])) for it in found
        }

    assert listed() == {"both": (2**64 - 2 + 253, 2, 2), "bare": (0, 0, 0)}
    assert listed("ip_version=4") == {"both": (253, 1, 1)}
    assert listed("network_name=bare&network_name=none") == {"bare": (0, 0, 0)}
    assert listed(f"tenant_id={admin.project_id}") == {}
    member.delete("ports", port["id"])
    assert admin.get(f"{PATH}?network_name=both&fields=used_ips") == [{"used_ips": 0}]


@pytest.mark.parametrize("direction", ["asc", "desc"])
def test_pages_add_up_to_the_list(admin, direction):
    made = admin.expect(201, "POST", "/networks", {"networks": [{"name": direction}] * 5})["networks"]

    found = admin.pages(f"{PATH}?network_name={direction}&sort_key=network_id&sort_dir={direction}&limit=2")

    assert [it["network_id"] for it in found] == sorted((it["id"] for it in made), reverse=direction == "desc")


@pytest.mark.parametrize(
    "query",
    ["name=a", "ip_version=5", "limit=-1", "limit=100001", "limit=1&limit=2", "sort_key=used_ips", "sort_dir=up"],
)
def test_a_bad_query_is_refused_by_name(admin, query):
    assert query.partition("=")[0] in admin.refused(400, "GET", f"{PATH}?{query}")["message"]


def test_it_is_for_administrators_and_networks_that_exist(shared_cloud, admin):
    own = shared_cloud.member.create("networks")

    for path in (PATH, f"{PATH}/{own['id']}"):
        shared_cloud.member.refused(403, "GET", path)
    assert admin.refused(404, "GET", f"{PATH}/none")["type"] == "NetworkNotFound"


def test_the_database_does_the_counting(admin, monkeypatch):
    for _ in range(3):
        network, _ = admin.network_with_subnet(network={"name": "busy"}, enable_dhcp=False)
        admin.expect(201, "POST", "/ports", {"ports": [{"network_id": network["id"]}] * 20})
    read, rows = [], Transaction.rows

    def spy(tx, statement, **parameters):
        found = rows(tx, statement, **parameters)
        read.extend([len(found)] * ("ip_allocations" in str(statement)))
        return found

    monkeypatch.setattr(Transaction, "rows", spy)

    assert [it["used_ips"] for it in admin.get(f"{PATH}?network_name=busy")] == [20] * 3
    assert read == [3]
