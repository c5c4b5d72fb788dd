"""Deltas must add up to the snapshot that the database alone gives."""

import random

import pytest

from netmuster.model.wanted import Tracked, Value
from netmuster.server.store.tables import workloads

TYPES = [type for base in (Value, Tracked) for type in base.__subclasses__() if hasattr(type, "kind")]


def state_of(host):
    kinds = host.simulated.host.wanted.kinds
    return {type.kind: host.wanted(type) for type in TYPES if type.kind in kinds}


def place_waiting_work(tx):
    """What the backlog would soon do by itself, so that it does not do it between the two readings."""
    for workload in tx.find(workloads, waiting=True):
        tx.registry.scheduler.settle(tx, workload["resource"], workload["id"])


def random_call(admin, hosts, rng):
    """Chosen from what exists, but free to be refused."""

    def some(collection, query=""):
        # By name, since ids are random and a seed should give the same history each time.
        found = admin.get(f"/{collection}?{query}")
        found.sort(key=lambda each: str([each.get(key) for key in ("name", "host", "ip_address", "fixed_ips")]))
        return rng.choice(found)["id"] if found else "none"

    def hosted():
        return f"/agents/{some('agents', 'topic=dhcp_agent')}/dhcp-networks"

    def new(key, **values):
        return "POST", f"/{key}s", {key: {"name": f"{rng.random():f}", **values}}

    def change(key, values):
        return "PUT", f"/{key}s/{some(key + 's')}", {key: values}

    host, coin, n = rng.choice(hosts), rng.random() < 0.6, rng.randrange(8)
    binding = {"binding:host_id": rng.choice([host.name] * 5 + ["", "unknown"])}
    slaac = {"ip_version": 6, "cidr": f"fd00:{n}::/64", "ipv6_address_mode": "slaac"}
    member = {"agent_membership": {"agent_id": host.id, "ip_address": host.address}}
    calls = [
        (2, lambda: new("network")),
        (4, lambda: new("subnet", network_id=some("networks"), ip_version=4, cidr=f"10.{n}.0.0/29")),
        (2, lambda: new("subnet", network_id=some("networks"), **slaac)),
        (8, lambda: new("port", network_id=some("networks"), **binding)),
        (4, lambda: change("port", binding)),
        (2, lambda: change("port", {"admin_state_up": coin, "fixed_ips": [{"subnet_id": some("subnets")}]})),
        (2, lambda: change("subnet", {"enable_dhcp": coin, "dns_nameservers": [f"192.0.2.{n}"]})),
        (1, lambda: change("network", {"mtu": 1300 + n, "admin_state_up": coin})),
        (3, lambda: ("POST", "/agent_memberships", member)),
        (2, lambda: ("POST", hosted(), {"network_id": some("networks")})),
        (2, lambda: ("DELETE", f"{hosted()}/{some('networks')}")),
        *(
            (weight, lambda plural=plural: ("DELETE", f"/{plural}/{some(plural)}"))
            for weight, plural in [(3, "ports"), (2, "subnets"), (1, "networks"), (1, "agent_memberships")]
        ),
    ]
    weights, makers = zip(*calls, strict=True)
    return rng.choices(makers, weights)[0]()


@pytest.mark.parametrize("seed", [1, 2])
def test_deltas_add_up_to_a_fresh_snapshot(cloud, seed):
    settings, rng = {"dhcp_agents_per_network": seed}, random.Random(seed)
    cloud.start(default=settings)
    hosts = [cloud.join(name) for name in "abcd"]
    for _ in range(120):
        call = random_call(cloud.admin, hosts, rng)
        assert cloud.admin.request(*call).status_code < 500, call
    cloud.call(cloud.server.database.write(place_waiting_work))
    cloud.settle()
    through_deltas = [state_of(host) for host in hosts]

    cloud.start(default=settings).settle()

    assert any(state["lease"] and state["endpoint"] for state in through_deltas)
    assert [state_of(host) for host in hosts] == through_deltas
