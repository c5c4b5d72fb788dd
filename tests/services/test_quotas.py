import itertools
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from netmuster.server.store.tables import quota_counts
from netmuster.services.quotas.server.tables import project_quotas
from tests.support.cloud import Cloud

_names = (f"project{n}" for n in itertools.count())


@pytest.fixture
def admin(shared_cloud):
    return shared_cloud.admin


@pytest.fixture
def tenant(shared_cloud):
    return shared_cloud.account("member", next(_names))


@pytest.fixture(scope="module")
def public(shared_cloud):
    network, _ = shared_cloud.admin.network_with_subnet("172.16.0.0/16", {"router:external": True}, enable_dhcp=False)
    return network["id"]


def limit(admin, tenant, **limits):
    return admin.update("quotas", tenant.project_id, limits)


def used(tenant, name):
    return tenant.get(f"/quotas/{tenant.project_id}/details.json")[name]["used"]


def is_over(caller, name, method, path, body):
    error = caller.refused(409, method, path, body)
    return error["type"] == "OverQuota" and f"['{name}']" in error["message"]


def test_limits_are_set_one_by_one_listed_and_reset(admin, tenant):
    own, listed = f"/quotas/{tenant.project_id}", f"/quotas?project_id={tenant.project_id}"
    defaults = tenant.get(f"{own}/default")
    assert defaults.items() >= {"floatingip": 50, "router": 20, "network": 100_000, "port": 1_000_000}.items()
    assert (limit(admin, tenant), admin.get(listed)) == (defaults, [])

    limit(admin, tenant, network=3, router=-1)
    expected = defaults | {"network": 3, "router": -1, "port": 7}

    assert limit(admin, tenant, port="7") == tenant.get(own) == expected
    assert admin.get(listed) == [expected | {"project_id": tenant.project_id, "tenant_id": tenant.project_id}]
    assert tenant.get(f"{own}/default") == admin.get(f"/quotas/{admin.project_id}") == defaults
    assert tenant.get(f"{own}?fields=port") == {"port": 7}
    admin.delete("quotas", tenant.project_id)
    assert (tenant.get(own), admin.get(listed)) == (defaults, [])


def test_a_project_reads_its_own_and_writes_none(shared_cloud, admin):
    reader, member = shared_cloud.account("reader"), shared_cloud.member
    for view in ("", "/default", "/details"):
        assert reader.get(f"/quotas/{reader.project_id}{view}") == admin.get(f"/quotas/{reader.project_id}{view}")
        for other in (admin.project_id, "nobody"):
            member.refused(403, "GET", f"/quotas/{other}{view}")
    for word in ("tenant", "project"):
        assert reader.expect(200, "GET", f"/quotas/{word}") == {word: {f"{word}_id": reader.project_id}}
    member.refused(403, "GET", "/quotas")
    member.refused(403, "PUT", f"/quotas/{member.project_id}", {"quota": {"router": -1}})
    member.refused(403, "DELETE", f"/quotas/{member.project_id}")


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"networks": 1}, "'networks'. The quotas are: "),
        *(({"network": value}, "quota.network") for value in (-2, 2**31, 1.5, True, None, "many", [1])),
        ({"force": "perhaps"}, "force"),
        ({"force": True, "check_limit": True}, "contradict"),
    ],
)
def test_a_bad_limit_is_refused_by_name(admin, given, named):
    own = f"/quotas/{admin.project_id}"

    assert named in admin.refused(400, "PUT", own, {"quota": {"port": 5} | given})["message"]
    assert admin.get(own) == admin.get(f"{own}/default")


def test_only_a_project_that_exists_has_limits(shared_cloud, admin, tenant):
    def left():
        find = lambda tx: [tx.find(it, project_id=tenant.project_id) for it in (project_quotas, quota_counts)]  # noqa: E731
        return list(map(bool, shared_cloud.call(shared_cloud.server.database.read(find))))

    limit(admin, tenant, network=1)
    tenant.delete("networks", tenant.create("networks")["id"])
    assert left() == [True, True]

    admin.delete("v3/projects", tenant.project_id)

    assert left() == [False, False]
    assert (
        admin.refused(400, "PUT", f"/quotas/{tenant.project_id}", {"quota": {"port": 1}})["type"] == "ProjectNotFound"
    )


@pytest.mark.parametrize("force", [{"force": True}, {"check_limit": False}])
def test_a_limit_below_what_is_used_needs_force_and_takes_nothing_away(admin, tenant, force):
    first, second = (tenant.create("networks")["id"] for _ in range(2))
    for flags in ({}, {"check_limit": True}, {"force": False}):
        error = admin.refused(400, "PUT", f"/quotas/{tenant.project_id}", {"quota": {"network": 1} | flags})
        assert "uses 2 of network" in error["message"]
    limit(admin, tenant, network=2)

    limit(admin, tenant, network=1, **force)

    assert tenant.get(f"/quotas/{tenant.project_id}/details")["network"] == {"limit": 1, "used": 2, "reserved": 0}
    tenant.update("networks", first, name="kept")
    tenant.delete("networks", first)
    assert is_over(tenant, "network", "POST", "/networks", {"network": {}})
    tenant.delete("networks", second)
    tenant.create("networks")


def test_each_kind_stops_where_its_usage_meets_its_limit(admin, tenant, public):
    network, subnet = tenant.network_with_subnet(enable_dhcp=False)
    tenant.router_port()  # A port that the server makes counts too.
    tenant.get("/fwaas/firewall_groups")  # As do the default group's rules.
    pool = {"subnet_id": subnet["id"], "protocol": "TCP", "lb_method": "ROUND_ROBIN"}
    for name, path, values in [
        ("network", "networks", {}),
        ("subnet", "subnets", {"network_id": network["id"], "cidr": "10.1.0.0/24", "ip_version": 4}),
        ("port", "ports", {"network_id": network["id"]}),
        ("router", "routers", {}),
        ("floatingip", "floatingips", {"floating_network_id": public}),
        ("firewall_rule", "fwaas/firewall_rules", {}),
        ("pool", "lb/pools", pool),
        ("policy", "qos/policies", {}),
        ("address_scope", "address-scopes", {"ip_version": 4}),
        ("subnetpool", "subnetpools", {"name": "pool", "prefixes": ["10.8.0.0/16"]}),
    ]:
        body = {name: values | {"project_id": tenant.project_id}}
        most = limit(admin, tenant, **{name: used(tenant, name) + 1})[name]
        admin.expect(201, "POST", f"/{path}", body)

        assert is_over(admin, name, "POST", f"/{path}", body), name
        assert used(tenant, name) == len(admin.get(f"/{path}?project_id={tenant.project_id}")) == most, name


def test_what_goes_with_a_deletion_makes_room(admin, tenant):
    limit(admin, tenant, subnet=1)
    network, _ = tenant.network_with_subnet()

    tenant.delete("networks", network["id"])

    assert used(tenant, "subnet") == 0
    tenant.network_with_subnet()


def test_the_defaults_leave_public_addresses_for_the_next_project(admin, tenant, public):
    for name, values, most in [
        ("floatingip", {"floating_network_id": public}, 50),
        ("router", {"external_gateway_info": {"network_id": public}}, 20),
    ]:
        assert is_over(tenant, name, "POST", f"/{name}s", {f"{name}s": [values] * (most + 1)})
        tenant.expect(201, "POST", f"/{name}s", {f"{name}s": [values] * most})
        assert is_over(tenant, name, "POST", f"/{name}s", {name: values})
        limit(admin, tenant, **{name: -1})
        tenant.create(f"{name}s", values)


def test_ports_and_vips_cannot_take_all_of_a_shared_external_network(admin, tenant):
    network, v4 = admin.network_with_subnet(network={"router:external": True, "shared": True}, enable_dhcp=False)
    v6 = admin.create("subnets", network_id=network["id"], cidr="2001:db8::/64", ip_version=6, enable_dhcp=False)

    def asking(count, subnet=v4):
        return {"fixed_ips": [{"subnet_id": subnet["id"]}] * count}

    on_it, name = {"network_id": network["id"]}, "external_address"
    assert is_over(tenant, name, "POST", "/ports", {"port": on_it | asking(51)})
    assert is_over(tenant, name, "POST", "/ports", {"ports": [on_it] * 51})
    port = f"/ports/{tenant.create('ports', on_it | asking(48))['id']}"
    tenant.expect(201, "POST", "/ports", {"ports": [on_it, on_it, on_it | asking(60, v6)]})
    tenant.create("ports", network_id=tenant.network_with_subnet()[0]["id"])
    admin.create("ports", on_it | asking(60))  # It is the network's own project.

    assert (used(tenant, name), used(admin, name)) == (50, 0)
    assert is_over(tenant, name, "PUT", port, {"port": asking(49)})
    pool = tenant.create("lb/pools", subnet_id=v4["id"], protocol="TCP", lb_method="ROUND_ROBIN")
    vip = {"pool_id": pool["id"], "subnet_id": v4["id"], "protocol": "TCP", "protocol_port": 80}
    assert is_over(tenant, name, "POST", "/lb/vips", {"vip": vip})
    limit(admin, tenant, external_address=1, force=True)
    tenant.expect(200, "PUT", port, {"port": asking(40)})
    assert used(tenant, name) == 42


@pytest.mark.parametrize(
    ("kind", "name", "default"),
    [("flat", "external_address", 50), ("vlan", "external_address", 50), ("vxlan", "shared_address", 100_000)],
)
def test_addresses_on_any_network_of_another_project_have_a_quota(cloud, kind, name, default):
    admin, tenant = cloud.admin, cloud.member
    provider = {"provider:network_type": kind} | ({} if kind == "vxlan" else {"provider:physical_network": "physnet1"})
    provider |= {"provider:segmentation_id": 77} if kind == "vlan" else {}
    network, v4 = admin.network_with_subnet(network=provider | {"shared": True}, enable_dhcp=False)
    admin.create("subnets", network_id=network["id"], cidr="2001:db8::/64", ip_version=6, enable_dhcp=False)
    on_it = {"network_id": network["id"]}
    first = tenant.create("ports", on_it)
    tenant.create("ports", network_id=tenant.network_with_subnet()[0]["id"])
    assert tenant.get(f"/quotas/{tenant.project_id}")[name] == default
    assert admin.get(f"/quotas?project_id={tenant.project_id}") == []

    limit(admin, tenant, **{name: -1})
    tenant.create("ports", on_it, fixed_ips=[{"subnet_id": v4["id"]}] * 2)
    limit(admin, tenant, **{name: 3})

    assert is_over(tenant, name, "POST", "/ports", {"port": on_it})
    assert used(tenant, name) == used(tenant, "external_address") + used(tenant, "shared_address") == 3
    tenant.delete("ports", first["id"])
    tenant.create("ports", on_it)
    assert is_over(tenant, name, "POST", "/ports", {"port": on_it})


def test_addresses_pass_to_the_other_quota_with_their_network(cloud):
    admin, tenant = cloud.admin, cloud.member
    first, second = (
        {"network_id": admin.network_with_subnet(network={"shared": True, "router:external": it})[0]["id"]}
        for it in (False, True)
    )
    limit(admin, tenant, shared_address=4)
    for on_it in (first, first, second, second):
        tenant.create("ports", on_it)

    admin.update("networks", second["network_id"], {"router:external": False})

    assert is_over(tenant, "shared_address", "POST", "/ports", {"port": first})


def test_routes_are_counted_over_all_routers(admin, tenant):
    def routes(count):
        return {"router": {"routes": [{"destination": f"10.9.{n}.0/24", "nexthop": "10.0.0.9"} for n in range(count)]}}

    first, second = (f"/routers/{tenant.router_port()['device_id']}" for _ in range(2))
    limit(admin, tenant, router_route=3)
    tenant.expect(200, "PUT", first, routes(2))

    assert is_over(tenant, "router_route", "PUT", second, routes(2))
    assert is_over(tenant, "router_route", "PUT", f"{second}/add_extraroutes", routes(2))
    tenant.expect(200, "PUT", second, routes(1))
    assert used(tenant, "router_route") == 3


def test_a_member_with_no_project_counts_for_that_of_its_parent(shared_cloud, admin, tenant, public):
    interface = tenant.router_port(router=tenant.create("routers", external_gateway_info={"network_id": public}))
    port = tenant.create("ports", network_id=interface["network_id"])
    first, second = (
        f"/floatingips/{tenant.create('floatingips', floating_network_id=public)['id']}/port_forwardings" for _ in "ab"
    )

    def forward(number):
        return {"port_forwarding": {"internal_port_id": port["id"], "internal_port": number, "external_port": number}}

    limit(admin, tenant, port_forwarding=2)
    tenant.expect(201, "POST", first, forward(1))
    admin.expect(201, "POST", second, forward(2))

    assert all(is_over(caller, "port_forwarding", "POST", first, forward(3)) for caller in (tenant, admin))
    shared_cloud.member.refused(404, "POST", first, forward(3))
    assert (used(tenant, "port_forwarding"), used(admin, "port_forwarding")) == (2, 0)


def race(callers, most):
    """Singles and bulks of three, which together ask for far more than there is room for."""

    def ask(n):
        size = 3 if n < 30 and n % 3 == 0 else 1
        reply = callers[n % len(callers)].request("POST", "/networks", {"networks": [{}] * size})
        return reply.status_code, size

    with ThreadPoolExecutor(8) as threads:
        outcomes = Counter(threads.map(ask, range(60)))

    assert {status for status, _ in outcomes} == {201, 409}
    assert outcomes[201, 1] + 3 * outcomes[201, 3] == most
    assert [(used(each, "network"), len(each.get("/networks?router:external=false"))) for each in callers] == [
        (most, most)
    ] * len(callers)


def test_a_limit_is_exact_under_concurrent_bulks(admin, tenant):
    race([tenant], limit(admin, tenant, network=25)["network"])


@pytest.mark.slow
def test_a_limit_is_exact_across_two_servers_on_postgresql(tmp_path, migrated_database):
    database = migrated_database()
    with closing(Cloud(tmp_path / "a", database)) as a, closing(Cloud(tmp_path / "b", database)) as b:
        first = a.start().member
        second = replace(first, url=b.start().url)
        second.delete("networks", second.create("networks")["id"])  # Whatever it may remember, it now does.

        race([first, second], limit(a.admin, first, network=25)["network"])
