"""Traces among 50,000 ports, all in one security group whose rule names its own members."""

from contextlib import closing
from functools import partial

from bench.figures import Figure, milliseconds
from netmuster.model.settings import Settings
from netmuster.server.app import offline
from netmuster.server.app.plugins import installed_plugins
from netmuster.server.store.engines import file_url, open_engine, parse_url
from tests.support.balancers import Octavia, listener, pool
from tests.support.cloud import Cloud
from tests.support.postgres import Postgres
from tests.support.tracing import FLAT, trace

PORTS, AT_ONCE, ROUNDS = 50_000, 500, 31


def traces(folder):
    """PostgreSQL gets a copy of the ports, which is quicker than to make them again."""
    with closing(Postgres(folder / "postgres")) as postgres, closing(Cloud(folder / "server")) as cloud:
        cases = _cases(cloud.start())
        yield from _figures("SQLite", cases)
        cloud.stop()
        cloud.database = postgres.start().new_database()
        offline.move(
            file_url(cloud.folder / "netmuster.db"),
            url := parse_url(cloud.database),
            cloud.folder,
            installed_plugins(Settings()),
            False,
        )
        with open_engine(url).begin() as connection:
            connection.exec_driver_sql("ANALYZE")  # As autovacuum would within a minute.
        cloud.start().settle()
        yield from _figures("PostgreSQL", cases)


def _figures(kind, cases):
    for what, (verdict, by, ends, port) in cases.items():
        ask = partial(trace, by, *ends, **port)
        assert ask()["verdict"] == verdict, ask()["summary"]
        yield Figure(f"{kind}: {what}", [milliseconds(ask) for _ in range(ROUNDS)], "ms", 100)


def _cases(cloud):
    admin, member = cloud.admin, cloud.member
    cloud.join("host1"), cloud.join("host2")
    admin.update("quotas", member.project_id, port=-1)
    public, _ = admin.network_with_subnet("198.18.0.0/16", FLAT, enable_dhcp=False)
    router = member.create("routers", external_gateway_info={"network_id": public["id"]})
    subnets = [member.network_with_subnet(f"10.{n}.0.0/16", enable_dhcp=False)[1] for n in (1, 2)]
    guests = {}
    for name, host, subnet in zip(("web", "db"), ("host1", "host2"), subnets, strict=True):
        member.expect(200, "PUT", f"/routers/{router['id']}/add_router_interface", {"subnet_id": subnet["id"]})
        guests[name] = member.create("ports", name=name, network_id=subnet["network_id"])
        admin.update("ports", guests[name]["id"], {"binding:host_id": host})
    floating = member.create("floatingips", floating_network_id=public["id"], port_id=guests["web"]["id"])
    open_group = member.create("security-groups")["id"]
    member.create("security-group-rules", security_group_id=open_group, direction="ingress", protocol="tcp")
    members = []
    for _ in range(10):
        port = member.create("ports", network_id=subnets[1]["network_id"], security_groups=[open_group])
        admin.update("ports", port["id"], {"binding:host_id": "host2"})
        members.append(
            {"address": port["fixed_ips"][0]["ip_address"], "protocol_port": 80, "subnet_id": subnets[1]["id"]}
        )
    listeners = [listener(80, pool(*members))]
    vip = Octavia(member).create("loadbalancers", vip_subnet_id=subnets[0]["id"], listeners=listeners)["vip_address"]
    for _ in range(PORTS // AT_ONCE):
        member.expect(201, "POST", "/ports", {"ports": [{"network_id": subnets[0]["network_id"]}] * AT_ONCE})
    cloud.settle()
    return {
        "through a router, by names": ("delivered", admin, ("web", "db"), {"tcp": 5432}),
        "... as a member": ("delivered", member, ("web", "db"), {"tcp": 5432}),
        "from outside, dropped by the group": ("dropped", admin, ("203.0.113.9", floating["floating_ip_address"]), {}),
        "from outside to a port with no floating IP": ("dropped", admin, ("203.0.113.9", "db"), {}),
        "to an address that nobody has": ("dropped", admin, ("web", "10.1.255.250"), {}),
        "to outside, as a member": ("delivered", member, ("web", "203.0.113.9"), {}),
        "through a load balancer to 10 members": ("delivered", admin, ("web", vip), {"tcp": 80}),
    }
