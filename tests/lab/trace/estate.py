"""A random estate in the lab, with every feature that a trace knows, and random changes to it."""

from netmuster.client.api import Refusal
from tests.support.balancers import Octavia, listener, pool
from tests.support.http import log_in
from tests.support.tenants import Tenant

PORTS = 22, 80, 443
OUTSIDE = "198.18.0.1"
GUESTS = {"a": 0, "b": 0, "c": 1, "d": 1, "e": 2, "f": 2, "g": 3}  # Each one's network.
_WIRING = (0, 1, 3), (2, 3)  # Each router's networks. They meet on the last.
_RANGES = [(22, 22), (80, 443), (1, 80), (1024, 65535), (1, 65535)]  # None parts the ports that clients call from.


class Estate:
    def __init__(self, site, chance):
        self._api, self._chance, self._tenant = site.api, chance, Tenant(site)
        self._octavia = Octavia(log_in(site.api.url, **site.credentials))
        self._public = site.public_network()
        self._networks = [self._network(n) for n in range(4)]
        self._routers = [self._router(numbers) for numbers in _WIRING]
        self._groups = {kind: [self._group(kind) for _ in range(2)] for kind in (True, False)}
        self._is_stateful = {name: chance.random() < 0.75 for name in GUESTS}
        for name, n in GUESTS.items():
            self._tenant.guest(name, chance.choice(site.lab.layout.hosts), self._networks[n], self._some_groups(name))
        self.ports = self._tenant.ports
        self._balancer = self._balance()
        self._floating = [self._api.create("floatingips", floating_network_id=self._public["id"]) for _ in range(3)]
        self._forwarded = self._api.create("floatingips", floating_network_id=self._public["id"])
        self._policies = [self._policy() for _ in range(2)]
        policies = dict(zip(("ingress_firewall_policy_id", "egress_firewall_policy_id"), self._policies, strict=True))
        self._firewall = self._api.create("fwaas/firewall_groups", **policies)["id"]
        self._to_mend = []
        for change in (self._associate, self._forward, self._route, self._add_rule) * 3:
            self._make(change)

    def sources(self):
        return [*GUESTS, OUTSIDE]

    def destinations(self, source):
        """Addresses, each as often as it should be picked."""
        public = [each["floating_ip_address"] for each in (*self._floating, self._forwarded, self._forwarded)]
        routers = [
            ip["ip_address"]
            for it in self._api.list("ports")
            for ip in it["fixed_ips"]
            if "router" in it["device_owner"]
        ]
        if source == OUTSIDE:
            return [*public, *(each for each in routers if each.startswith("198."))]
        guests = [ip["ip_address"] for name, it in self.ports.items() for ip in it["fixed_ips"] if name != source]
        return [
            *guests * 3,
            *public * 3,
            *routers,
            *[self._balancer["vip_address"], OUTSIDE] * 5,
            "10.0.0.99",
            "10.9.9.9",
        ]

    def change(self):
        """What was disabled last time is enabled again, or soon nothing would pass."""
        while self._to_mend:
            self._api.update(*self._to_mend.pop(), admin_state_up=True)
        changes = {
            self._add_rule: 3,
            self._remove_rule: 2,
            self._regroup: 2,
            self._associate: 2,
            self._forward: 1,
            self._route: 2,
            self._toggle_snat: 1,
            self._guard: 2,
            self._add_firewall_rule: 3,
            self._disable: 1,
            self._narrow_vip: 1,
        }
        for change in self._chance.choices(list(changes), list(changes.values()), k=4):
            self._make(change)

    def _make(self, change):
        try:
            change()
        except Refusal as refusal:
            if refusal.status not in (400, 404, 409):  # It clashes with an earlier one.
                raise

    def _network(self, n):
        network = self._api.create("networks")
        common = {"network_id": network["id"], "enable_dhcp": False}
        scoped = {}
        if self._chance.random() < 0.15:
            scope = self._api.create("address-scopes", name=f"scope{n}", ip_version=4)["id"]
            pool = self._api.create("subnetpools", name=f"pool{n}", prefixes=[f"10.0.{n}.0/24"], address_scope_id=scope)
            scoped = {"subnetpool_id": pool["id"]}
        self._api.create("subnets", cidr=f"10.0.{n}.0/24", ip_version=4, **common, **scoped)
        self._api.create("subnets", cidr=f"fd00:{n + 1}::/64", ip_version=6, **common)
        return self._api.show("networks", network["id"])

    def _router(self, numbers):
        id = self._api.create("routers", external_gateway_info={"network_id": self._public["id"]})["id"]
        for n in numbers:
            if self._api.list("ports", network_id=self._networks[n]["id"]):
                addresses = [{"ip_address": "10.0.3.254"}, {"ip_address": "fd00:4::fe"}]
                port = self._api.create("ports", network_id=self._networks[n]["id"], fixed_ips=addresses)
                ends = [{"port_id": port["id"]}]
            else:
                ends = [{"subnet_id": each} for each in self._networks[n]["subnets"]]
            for end in ends:
                self._api.call("PUT", f"/routers/{id}/add_router_interface", end)
        return id

    def _group(self, is_stateful):
        wide = [{"ethertype": each} for each in ("IPv4", "IPv6") if self._chance.random() < 0.6]
        return self._tenant.group(*wide, stateful=is_stateful)

    def _some_groups(self, name):
        return self._chance.sample(self._groups[self._is_stateful[name]], self._chance.choice([1, 1, 2, 2, 2, 2, 0]))

    def _prefix(self, version):
        n, name = self._chance.randrange(4), self._chance.choice(list(GUESTS))
        own = next(
            it["ip_address"] for it in self.ports[name]["fixed_ips"] if (":" in it["ip_address"]) == (version == 6)
        )
        return self._chance.choice(
            [own, *([f"10.0.{n}.0/24", "198.18.0.0/16"] if version == 4 else [f"fd00:{n + 1}::/64"])]
        )

    def _add_rule(self):
        pick, version = self._chance.choice, self._chance.choice([4, 4, 6])
        groups, (low, high) = [*self._groups[True], *self._groups[False]], pick(_RANGES)
        what = pick(
            [
                {},
                {"protocol": pick(["tcp", "udp", "icmp"])},
                {"protocol": pick(["tcp", "udp"]), "port_range_min": low, "port_range_max": high},
                {"protocol": "icmp", "port_range_min": pick([0, 8] if version == 4 else [128, 129])},
            ]
        )
        remote = pick([{}, {"remote_ip_prefix": self._prefix(version)}, {"remote_group_id": pick(groups)}])
        way = {"direction": pick(["ingress", "ingress", "egress"]), "ethertype": f"IPv{version}"}
        self._tenant.rule(pick(groups), **way, **what, **remote)

    def _remove_rule(self):
        group = self._api.show("security-groups", self._chance.choice([*self._groups[True], *self._groups[False]]))
        keys = "direction", "ethertype", "protocol", "port_range_min", "port_range_max", "remote_ip_prefix"
        # Not by id, which is no part of the seed.
        if rules := sorted(group["security_group_rules"], key=lambda rule: str([rule[key] for key in keys])):
            self._api.delete("security-group-rules", self._chance.choice(rules)["id"])

    def _regroup(self):
        name, is_secured = self._chance.choice(list(GUESTS)), self._chance.random() < 0.7
        groups = self._some_groups(name) if is_secured else []
        self._api.update("ports", self.ports[name]["id"], security_groups=groups, port_security_enabled=is_secured)

    def _associate(self):
        ports = [*(each["id"] for each in self.ports.values()), self._balancer["vip_port_id"], None]
        self._api.update("floatingips", self._chance.choice(self._floating)["id"], port_id=self._chance.choice(ports))

    def _forward(self):
        pick = self._chance.choice
        port = self.ports[pick("abcd")]
        self._api.create(
            f"floatingips/{self._forwarded['id']}/port_forwardings",
            protocol=pick(["tcp", "udp"]),
            external_port=pick(PORTS),
            internal_port=pick(PORTS),
            internal_port_id=port["id"],
            internal_ip_address=port["fixed_ips"][0]["ip_address"],
        )

    def _route(self):
        which = self._chance.randrange(2)
        hops = [("10.0.3.254", "fd00:4::fe"), ("10.0.3.1", "fd00:4::1")][which]
        far = [n for n in _WIRING[1 - which][:-1] if self._chance.random() < 0.85]
        routes = [
            {"destination": cidr, "nexthop": hop}
            for n in far
            for cidr, hop in zip((f"10.0.{n}.0/24", f"fd00:{n + 1}::/64"), hops, strict=True)
        ]
        self._api.update("routers", self._routers[which], routes=routes)

    def _toggle_snat(self):
        gateway = {"network_id": self._public["id"], "enable_snat": self._chance.random() < 0.6}
        self._api.update("routers", self._chance.choice(self._routers), external_gateway_info=gateway)

    def _policy(self):
        wide = [self._api.create("fwaas/firewall_rules", action="allow", ip_version=it)["id"] for it in (4, 6)]
        return self._api.create("fwaas/firewall_policies", firewall_rules=wide[: self._chance.choice([1, 2, 2])])["id"]

    def _guard(self):
        interfaces = self._api.list("ports", device_owner="network:router_interface")
        ids = [each["id"] for each in sorted(interfaces, key=lambda it: it["fixed_ips"][0]["ip_address"])]
        self._api.update("fwaas/firewall_groups", self._firewall, ports=self._chance.sample(ids, 3))

    def _add_firewall_rule(self):
        pick, version = self._chance.choice, self._chance.choice([4, 4, 6])
        ports = {pick(["destination_port", "destination_port", "source_port"]): "{}:{}".format(*pick(_RANGES))}
        what = pick([{"protocol": "icmp"}, {"protocol": "tcp"} | ports, {"protocol": "udp"} | ports, {}])
        where = {pick(["source_ip_address", "destination_ip_address"]): self._prefix(version)}
        action = pick(["allow", "deny", "deny", "reject"])
        rule = self._api.create("fwaas/firewall_rules", action=action, ip_version=version, **what, **where)
        self._api.call(
            "PUT", f"/fwaas/firewall_policies/{pick(self._policies)}/insert_rule", {"firewall_rule_id": rule["id"]}
        )

    def _disable(self):
        things = [
            ("ports", self.ports[self._chance.choice(list(GUESTS))]["id"]),
            ("routers", self._chance.choice(self._routers)),
            ("networks", self._chance.choice(self._networks)["id"]),
            ("fwaas/firewall_groups", self._firewall),
        ]
        self._to_mend.append(thing := self._chance.choice(things))
        self._api.update(*thing, admin_state_up=False)

    def _balance(self):
        """Each pool has one member, as a trace says whether any could be reached, and haproxy picks one."""

        def to(name, port, is_beside):
            ip = self.ports[name]["fixed_ips"][0]
            member = {"address": ip["ip_address"], "protocol_port": port} | (
                {"subnet_id": ip["subnet_id"]} if is_beside else {}
            )
            return pool(member, protocol="TCP")

        one, other = self._chance.sample(list(GUESTS), 2)
        listeners = [listener(80, to(one, 443, True), "TCP"), listener(443, to(other, 22, False), "TCP")]
        subnet_id = self.ports[self._chance.choice("ace")]["fixed_ips"][0]["subnet_id"]
        return self._octavia.create("loadbalancers", vip_subnet_id=subnet_id, listeners=listeners)

    def _narrow_vip(self):
        it = next(each for each in self._balancer["listeners"] if each["protocol_port"] == 80)
        self._octavia.update(
            "listeners", it, allowed_cidrs=self._chance.choice([None, [f"10.0.{self._chance.randrange(4)}.0/24"]])
        )
        groups = self._chance.sample(self._groups[self._chance.random() < 0.7], self._chance.randrange(3))

        self._api.update("ports", self._balancer["vip_port_id"], security_groups=groups)
