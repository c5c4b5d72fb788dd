"""What is derived change by change must add up to what the database alone gives."""

import importlib
import pkgutil
import random
from collections import Counter

import pytest

import netmuster.services
from netmuster.client.waiting import wait_for
from netmuster.model.link import KeyReport
from netmuster.model.settings import Settings
from netmuster.model.wanted import Value
from netmuster.model.withheld import Withheld
from netmuster.server.app.plugins import enabled_plugins
from netmuster.server.fleet import host_states, tunnel_keys
from netmuster.server.scheduling.scheduler import HOLD_SECONDS
from netmuster.server.store.tables import generations, tunnel_zones, workloads
from tests.support.groups import make, new_group, new_rule
from tests.support.http import LBAAS, singular
from tests.support.inhabited import RULES, inhabit
from tests.support.oracle import Oracle


def value_types():
    """Of the core and of every feature, found and not listed, so that a new one cannot be forgotten."""
    for module in pkgutil.walk_packages(netmuster.services.__path__, "netmuster.services."):
        if module.name.endswith(".model"):
            importlib.import_module(module.name)
    found, left = {}, [Value]
    while left:
        left += (type := left.pop()).__subclasses__()
        if "kind" in vars(type) and type.__module__.startswith("netmuster.") and type is not Withheld:
            found[type.kind] = type
    return found


@pytest.fixture
def oracle(monkeypatch):
    """To be asked for before `cloud`."""
    return Oracle(monkeypatch)


def write(cloud, change):
    cloud.call(cloud.server.database.write(change))


@pytest.mark.slow
def test_every_kind_of_value_follows_its_changes(oracle, cloud, monkeypatch):
    """A feature that adds a kind must add a call here that changes or withdraws such a value."""
    hosts, admin = [cloud.join(name) for name in "ab"], cloud.admin
    ids = inhabit(cloud)
    cloud.settle()

    def change(collection, **values):
        oracle.look(cloud)
        admin.update(collection, ids[collection], values)

    change("ports", mac_address="fa:16:3e:00:00:01")
    change("ports", **{"binding:host_id": "a"})
    cloud.settle()
    monkeypatch.setattr(host_states, "is_simulated", lambda host: False)
    live = admin.expect(201, "POST", "/trace", {"trace": {"from": ids["ports"], "to": "10.0.0.1"}})["trace"]["live"]
    oracle.look(cloud)
    cloud.advance(5)
    wait_for(lambda: admin.get(f"/trace/{live['id']}")["live"]["status"] == "DONE", "the hosts to be given up on")
    change("ports", allowed_address_pairs=[], dns_name="web", device_id="one")
    change("ports", dns_name="db", device_id="two")
    change("networks", dns_domain="example.org.")
    change("ports", **{"binding:host_id": "b", "qos_policy_id": None})
    change("networks", mtu=1300, qos_policy_id=ids["qos/policies"])
    change("subnets", dns_nameservers=[])
    change("routers", name="renamed")
    change("floatingips", port_id=None)
    change("lb/pools", lb_method="SOURCE_IP")
    change("lb/vips", connection_limit=5)
    change("lb/members", weight=2)
    change("lb/health_monitors", delay=9, http_version=1.1)
    change("lb/health_monitors", domain_name="shop.test")
    change(f"{LBAAS}/listeners", connection_limit=5)
    change("fwaas/firewall_rules", destination_port="443")
    change("fwaas/firewall_policies", firewall_rules=[])
    change("fwaas/firewall_groups", admin_state_up=False)
    for name in RULES:
        oracle.look(cloud)
        admin.delete(f"qos/policies/{ids['qos/policies']}/{name}", ids[name])

    group, listed = new_group(admin), make(admin, "address-groups")["id"]
    change("ports", security_groups=[group])
    oracle.look(cloud)
    new_rule(admin, group, remote_address_group_id=listed)
    oracle.look(cloud)
    admin.expect(200, "PUT", f"/address-groups/{listed}/add_addresses", {"addresses": ["192.0.2.0/24"]})

    forwardings = f"floatingips/{ids['floatingips']}/port_forwardings"
    ends = {"internal_port_id": ids["ports"], "internal_port": 22, "external_port": 2222}
    address = admin.get(f"/ports/{ids['ports']}")["fixed_ips"][0]["ip_address"]
    forwarding = admin.create(forwardings, ends, protocol="tcp", internal_ip_address=address)
    oracle.look(cloud)
    admin.update(forwardings, forwarding["id"], internal_port=2022)
    oracle.look(cloud)
    admin.delete(forwardings, forwarding["id"])

    scope = make(admin, "address-scopes", ip_version=4)["id"]
    pool = admin.create("subnetpools", prefixes=["10.64.0.0/16"], default_prefixlen=24, address_scope_id=scope)["id"]
    admin.create("subnets", network_id=admin.create("networks")["id"], ip_version=4, subnetpool_id=pool)
    oracle.look(cloud)
    admin.update("subnetpools", pool, address_scope_id=None)

    _, shared = admin.network_with_subnet("10.5.0.0/24", {"shared": True})
    visitor = {"port_id": cloud.member.create("ports", network_id=shared["network_id"])["id"]}
    for verb in ("add", "remove"):
        cloud.member.expect(200, "PUT", f"/routers/{ids['routers']}/{verb}_router_interface", visitor)
        oracle.look(cloud)

    (owner,) = cloud.hosts_of(f"/routers/{ids['routers']}/l3-agents")
    drained = next(it for it in hosts if it.name == owner)

    def relocate(**asked):
        path = f"/relocations/{admin.create('relocations', grace_time=1, **asked)['id']}"
        wait_for(lambda: admin.get(path)["status"] == "DONE", "the moves")

    relocate(kind="move", host_id=drained.id, resource_id=ids["lb/pools"])
    relocate(kind="drain", host_id=drained.id)
    write(cloud, lambda tx: tx.insert(generations, {"id": "lost", "ended_at": tx.now}))
    oracle.look(cloud)
    write(cloud, lambda tx: tx.delete(generations, {"id": "lost"}))
    for key in ("old", "new"):
        write(cloud, lambda tx, it=key: tunnel_keys.record(tx, hosts[0].id, KeyReport(0, {1: it}, ())))
        oracle.look(cloud)
    admin.expect(200, "POST", "/tunnel_keys/rotate")
    write(cloud, lambda tx: tx.update(tunnel_zones, tx.first(tunnel_zones), {"type": "GRE"}))
    cloud.settle()
    admin.delete("agent_memberships", admin.get("/agent_memberships")[0]["id"])

    oracle.look(cloud)
    assert oracle.stale == set()
    from_settings = {value.kind for plugin in enabled_plugins(Settings()) for value in plugin.for_all_hosts}
    assert oracle.changed == value_types().keys() - from_settings


class RandomCalls:
    """Chosen from what exists, but free to be refused."""

    def __init__(self, api, hosts, rng):
        self._api, self._hosts, self._rng = api, hosts, rng
        self.features = {self._core: 3, self._routers: 1, self._pools: 1, self._firewalls: 1, self._qos: 1}
        self.features[self._security_groups] = 2

    def next(self):
        rng = self._rng
        self._host, self._coin, self._n = rng.choice(self._hosts), rng.random() < 0.6, rng.randrange(8)
        feature = rng.choices(list(self.features), self.features.values())[0]
        weights, makers = zip(*feature(), strict=True)
        return feature.__name__, rng.choices(makers, weights)[0]()

    def _some(self, collection, query=""):
        # By name, since ids are random and a seed should give the same history each time.
        found = self._api.get(f"/{collection}?{query}")
        found.sort(
            key=lambda each: str([each.get(key) for key in ("name", "host", "ip_address", "fixed_ips", "description")])
        )
        return self._rng.choice(found)["id"] if found else "none"

    def _new(self, collection, **values):
        return "POST", f"/{collection}", {singular(collection).replace("-", "_"): values}

    def _named(self, collection, **values):
        return self._new(collection, name=f"{self._rng.random():f}", **values)

    def _change(self, collection, values=None, **more):
        return "PUT", f"/{collection}/{self._some(collection)}", {singular(collection): (values or {}) | more}

    def _delete(self, collection):
        return "DELETE", f"/{collection}/{self._some(collection)}"

    def _core(self):
        some, named, change, host, coin, n = self._some, self._named, self._change, self._host, self._coin, self._n
        binding = {"binding:host_id": self._rng.choice([host.name] * 5 + ["", "unknown"])}
        slaac = {"ip_version": 6, "cidr": f"fd00:{n}::/64", "ipv6_address_mode": "slaac"}

        def hosted():
            return f"/agents/{some('agents', 'topic=dhcp_agent')}/dhcp-networks"

        return [
            (2, lambda: named("networks")),
            (4, lambda: named("subnets", network_id=some("networks"), ip_version=4, cidr=f"10.{n}.0.0/29")),
            (2, lambda: named("subnets", network_id=some("networks"), **slaac)),
            (8, lambda: named("ports", network_id=some("networks"), **binding)),
            (4, lambda: change("ports", binding)),
            (2, lambda: change("ports", admin_state_up=coin, fixed_ips=[{"subnet_id": some("subnets")}])),
            (2, lambda: change("subnets", enable_dhcp=coin, dns_nameservers=[f"192.0.2.{n}"])),
            (1, lambda: change("networks", mtu=1300 + n, admin_state_up=coin)),
            (3, lambda: self._new("agent_memberships", agent_id=host.id, ip_address=host.address)),
            (2, lambda: ("POST", hosted(), {"network_id": some("networks")})),
            (2, lambda: ("DELETE", f"{hosted()}/{some('networks')}")),
            (3, lambda: self._delete("ports")),
            (2, lambda: self._delete("subnets")),
            (1, lambda: self._delete("networks")),
            (1, lambda: self._delete("agent_memberships")),
        ]

    def _routers(self):
        some, change, coin = self._some, self._change, self._coin

        def public():
            return some("networks", "router:external=true")

        def interface(verb):
            return "PUT", f"/routers/{some('routers')}/{verb}_router_interface", {"subnet_id": some("subnets")}

        return [
            (2, lambda: self._named("routers")),
            (3, lambda: change("routers", external_gateway_info={"network_id": public(), "enable_snat": coin})),
            (1, lambda: change("routers", admin_state_up=coin)),
            (4, lambda: interface("add")),
            (2, lambda: interface("remove")),
            (1, lambda: ("DELETE", f"/agents/{some('agents', 'topic=l3_agent')}/l3-routers/{some('routers')}")),
            (1, lambda: self._new("floatingips", floating_network_id=public())),
            (3, lambda: change("floatingips", port_id=some("ports", "device_owner=") if coin else None)),
            (1, lambda: self._delete("floatingips")),
            (1, lambda: self._delete("routers")),
        ]

    def _pools(self):
        some, change, n = self._some, self._change, self._n
        http = {"protocol": "HTTP"}

        def watching():
            return f"/lb/pools/{some('lb/pools')}/health_monitors"

        return [
            (2, lambda: self._named("lb/pools", lb_method="ROUND_ROBIN", subnet_id=some("subnets"), **http)),
            (
                2,
                lambda: self._named(
                    "lb/vips", pool_id=some("lb/pools"), subnet_id=some("subnets"), protocol_port=80, **http
                ),
            ),
            (
                2,
                lambda: self._new("lb/members", pool_id=some("lb/pools"), address=f"10.0.0.{n + 20}", protocol_port=80),
            ),
            (2, lambda: change("lb/members", pool_id=some("lb/pools"), weight=n)),
            (1, lambda: change("lb/pools", admin_state_up=self._coin)),
            (1, lambda: change("lb/health_monitors", delay=5 + n)),
            (2, lambda: ("POST", watching(), {"health_monitor": {"id": some("lb/health_monitors")}})),
            (1, lambda: ("DELETE", f"{watching()}/{some('lb/health_monitors')}")),
            (2, lambda: self._delete(self._rng.choice(["lb/pools", "lb/vips", "lb/members"]))),
        ]

    def _firewalls(self):
        some, change, coin = self._some, self._change, self._coin
        rules, policies, groups = (f"fwaas/firewall_{name}" for name in ("rules", "policies", "groups"))

        def place(verb):
            return "PUT", f"/{policies}/{some(policies)}/{verb}_rule", {"firewall_rule_id": some(rules)}

        return [
            (1, lambda: self._named(rules, protocol="udp", shared=True)),
            (3, lambda: change(rules, enabled=coin, protocol="tcp", destination_port=str(80 + self._n))),
            (2, lambda: place("insert")),
            (1, lambda: place("remove")),
            (2, lambda: change(groups, egress_firewall_policy_id=some(policies), admin_state_up=coin)),
            (2, lambda: change(groups, ports=[some("ports", "device_owner=network:router_interface")] * coin)),
        ]

    def _qos(self):
        name, values = self._rng.choice(sorted(RULES.items()))

        def rules():
            return f"qos/policies/{self._some('qos/policies')}/{name}"

        def choice():
            return {"qos_policy_id": self._some("qos/policies") if self._coin else None}

        return [
            (1, lambda: self._named("qos/policies")),
            (3, lambda: self._new(rules(), **values)),
            (2, lambda: self._delete(rules())),
            (3, lambda: self._change("ports", choice())),
            (2, lambda: self._change("networks", choice())),
            (1, lambda: self._delete("qos/policies")),
        ]

    def _security_groups(self):
        some, groups, rules, listed = self._some, "security-groups", "security-group-rules", "address-groups"

        def rule(**remote):
            way = {"direction": "ingress", "ethertype": "IPv4" if self._coin else "IPv6"}
            return self._new(
                rules, security_group_id=some(groups), description=f"{self._rng.random():f}", **way, **remote
            )

        def addresses(verb):
            return "PUT", f"/{listed}/{some(listed)}/{verb}_addresses", {"addresses": [f"192.0.2.{self._n % 2}"]}

        return [
            (2, lambda: self._named(groups)),
            (1, lambda: self._named(listed)),
            (2, rule),
            (2, lambda: rule(remote_group_id=some(groups))),
            (1, lambda: rule(remote_address_group_id=some(listed))),
            (2, lambda: addresses("add" if self._coin else "remove")),
            (4, lambda: self._change("ports", security_groups=[some(groups)])),
            (1, lambda: self._change("ports", security_groups=[], port_security_enabled=self._coin)),
            (2, lambda: self._delete(self._rng.choice([groups, rules, listed]))),
        ]


def state_of(host):
    kinds = host.simulated.host.wanted.kinds
    return {kind: host.wanted(type) for kind, type in value_types().items() if kind in kinds}


def end_holds(cloud):
    """Work that was taken off its host is placed again after a minute, which could fall between the two readings."""
    cloud.advance(HOLD_SECONDS)
    wait_for(lambda: not any(each["retry_at"] for each in cloud.rows(workloads)), "the held work to be placed")


def place_waiting_work(tx):
    """What the backlog would soon do by itself, so that it does not do it between the two readings."""
    for workload in tx.find(workloads, waiting=True):
        tx.registry.scheduler.settle(tx, workload["resource"], workload["id"])


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
def test_deltas_add_up_to_a_fresh_snapshot(oracle, cloud, seed):
    settings = {"dhcp_agents_per_network": seed}
    cloud.start(default=settings)
    hosts = [cloud.join(name) for name in "abcd"]
    inhabit(cloud)
    calls, accepted = RandomCalls(cloud.admin, hosts, random.Random(seed)), Counter()
    for _ in range(180):
        feature, call = calls.next()
        status = cloud.admin.request(*call).status_code
        assert status < 500, call
        if status < 300:
            accepted[feature] += 1
            oracle.look(cloud)
    end_holds(cloud)
    write(cloud, place_waiting_work)
    cloud.settle()
    through_deltas = [state_of(host) for host in hosts]

    cloud.start(default=settings).settle()

    assert oracle.stale == set()
    assert len(accepted) == len(calls.features), accepted
    assert any(state["lease"] and state["endpoint"] for state in through_deltas)
    assert [state_of(host) for host in hosts] == through_deltas
