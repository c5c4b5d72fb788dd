"""Whatever groups and forwardings the API accepts, a host's own code loads into a real kernel, change by change."""

import json
import random
from ipaddress import ip_address, ip_network

import pytest

from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.runtime.host import Host
from netmuster.agent.runtime.roles import load_roles
from netmuster.extensions import PortGuard
from netmuster.services.port_forwarding.server.conflicts import MOST_ENTRIES
from netmuster.services.routers.agent import nat
from netmuster.services.routers.agent.plan import plan_routers
from netmuster.services.security_groups.server import protocols
from netmuster.services.security_groups.server.address_groups import MOST_ADDRESSES
from netmuster.services.security_groups.server.ports import MOST_GROUPS
from netmuster.services.security_groups.server.rules import MOST_IN_A_GROUP
from tests.support.groups import new_group
from tests.support.own_network import in_own_network

pytestmark = pytest.mark.slow

# Edges, and ranges that touch, overlap or hold each other.
PREFIXES = [
    *("0.0.0.0/0", "0.0.0.0/1", "128.0.0.0/1", "0.0.0.0", "255.255.255.255", "255.255.255.254/31", "224.0.0.0/4"),
    *("10.0.0.0/8", "10.0.0.0/24", "10.0.0.9/24", "10.0.1.0/24", "10.0.0.0/31", "10.0.0.5", "10.0.0.5/32"),
    *("::/0", "::/1", "8000::/1", "::", "::1", "::ffff:10.0.0.5", "::ffff:0:0/96", "::10.0.0.0/120", "fe80::/10"),
    *("fd00::/8", "fd00::/64", "FD00::5", "fd00::4/127", "ff02::1", ":".join(["ffff"] * 8)),
]
BOUNDS = [None, 0, 1, 2, 8, 128, 255, 256, 65534, 65535]
MOST_PAIRS = 64


class Machine(LinuxMachine):
    """It keeps nothing in /run."""

    def remember(self, name, content):
        pass

    def recall(self, name):
        return None


class Recording:
    """What a simulated host is told, in steps, for a real one to build afterwards."""

    def __init__(self, cloud):
        self._cloud, self._steps = cloud, [[]]
        token = cloud.admin.create("join_tokens", admit=True)["token"]
        self._host = host = cloud.new_host("a", token=token, securitygroup={"connections_per_project": 1000})
        take = host.simulated.link.on_update
        host.simulated.link.on_update = lambda update: (self._steps[-1].append(update), take(update))
        host.start()

    def step(self):
        self._cloud.settle()
        self._steps.append([])

    def load(self, check):
        """`check` gets all that `nft` then lists."""

        @in_own_network
        def build():
            machine = Machine(settings := self._host.simulated.host.settings)
            host = Host(self._host.id, settings, load_roles(None), machine)
            guards = [stage.builder for stage in host.stages if isinstance(stage.builder, PortGuard)]
            for updates in self._steps:
                host.take(updates)
                for guard in guards:
                    for id, spec in guard.plan(host.wanted).items():
                        guard.ensure(id, spec)
                    assert guard.barred(host.wanted) == {}
                for plan in plan_routers(host.wanted).values():
                    machine.keep_table("inet router", nat.rules(plan))
            check(json.loads(machine.run("nft", "--json", "list", "ruleset"))["nftables"])

        self.step()
        build()


def counted_rules(listing):
    names = (each["counter"]["name"] for each in listing if "counter" in each)
    return {name.removeprefix("rule-") for name in names if name.startswith("rule-")}


def guest(admin, network, **values):
    return admin.create("ports", {"binding:host_id": "a"}, network_id=network["id"], **values)["id"]


def is_accepted(caller, *call):
    status = caller.request(*call).status_code
    assert status < 500, call
    return status < 300


def test_any_rules_pairs_and_address_groups(cloud):
    admin, rng, host = cloud.admin, random.Random(0), Recording(cloud)
    network, _ = admin.network_with_subnet(enable_dhcp=False)
    groups = [new_group(admin, stateful=stateful) for stateful in (True, True, False)]
    ports = [guest(admin, network, security_groups=own) for own in (groups[:1], groups[:2], groups[2:])]
    lists = [admin.create("address-groups")["id"] for _ in range(2)]

    def rule():
        remotes = {"remote_ip_prefix": PREFIXES, "remote_group_id": groups, "remote_address_group_id": lists}
        values = {key: rng.choice(remotes[key]) for key in rng.sample(list(remotes), rng.random() < 0.8)}
        values |= {"direction": rng.choice(["ingress", "egress"]), "ethertype": rng.choice(["IPv4", "IPv6"])}
        if rng.random() < 0.6:
            values["protocol"] = rng.choice([*protocols.WITH_PORTS, *protocols.ICMP, *protocols.ICMP])
            values["port_range_min"], values["port_range_max"] = rng.choices(BOUNDS, k=2)
        else:
            values["protocol"] = rng.choice([None, 255, *protocols.NUMBERS])
        body = {"security_group_rule": values | {"security_group_id": rng.choice(groups)}}
        return "POST", "/security-group-rules", body

    def pairs():
        macs = [{}, {"mac_address": "02:00:00:00:00:01"}]
        chosen = [{"ip_address": each} | rng.choice(macs) for each in rng.sample(PREFIXES, rng.randrange(5))]
        return "PUT", f"/ports/{rng.choice(ports)}", {"port": {"allowed_address_pairs": chosen}}

    def addresses():
        verb = rng.choice(["add", "add", "remove"])
        return "PUT", f"/address-groups/{rng.choice(lists)}/{verb}_addresses", {"addresses": [rng.choice(PREFIXES)]}

    accepted = dict.fromkeys((rule, pairs, addresses), 0)
    for _ in range(12):
        for make in [rule] * 20 + [pairs] * 2 + [addresses] * 6:
            accepted[make] += is_accepted(admin, *make())
        host.step()
    rules = {each["id"] for id in groups for each in admin.get(f"/security-group-rules?security_group_id={id}")}

    def check(listing):
        assert counted_rules(listing) == rules

    assert min(accepted.values()) >= 12
    host.load(check)


def test_groups_at_every_limit(cloud):
    admin, host = cloud.admin, Recording(cloud)
    network, _ = admin.network_with_subnet(enable_dhcp=False)
    apart = [str(ip_network((int(ip_address("fd00::")) + (n << 65), 64))) for n in range(MOST_ADDRESSES)]
    longest = admin.create("address-groups", addresses=apart)["id"]
    groups = [new_group(admin) for _ in range(MOST_GROUPS)]
    full = groups[0]
    for each in admin.get(f"/security-group-rules?security_group_id={full}"):
        admin.delete("security-group-rules", each["id"])
    remotes = [{"remote_address_group_id": longest}, *({"remote_group_id": id} for id in groups)]
    remotes += [{"remote_ip_prefix": each} for each in apart]
    way = {"security_group_id": full, "direction": "ingress", "ethertype": "IPv6"}
    protocol = [{"protocol": n} for n in range(1, 256)]
    protocol += [{"protocol": "tcp", "port_range_min": n, "port_range_max": 65535} for n in range(2, MOST_IN_A_GROUP)]
    body = [way | protocol[n] | remotes[n] for n in range(MOST_IN_A_GROUP)]
    made = admin.expect(201, "POST", "/security-group-rules", {"security_group_rules": body})["security_group_rules"]
    port = guest(admin, network, security_groups=groups)
    host.step()
    pairs = [{"ip_address": each} for each in apart[:MOST_PAIRS]]
    admin.update("ports", port, allowed_address_pairs=pairs)
    admin.refused(400, "PUT", f"/ports/{port}", {"port": {"allowed_address_pairs": [*pairs, {"ip_address": "::1"}]}})

    def check(listing):
        assert counted_rules(listing) >= {each["id"] for each in made}
        assert MOST_ADDRESSES in (len(each["set"].get("elem", ())) for each in listing if "set" in each)

    host.load(check)


def test_any_port_forwardings_up_to_a_router_s_limit(cloud):
    admin, rng, host = cloud.admin, random.Random(0), Recording(cloud)
    (router,) = cloud.routers(1)
    inside, public = admin.router_port(router=router)["network_id"], router["external_gateway_info"]["network_id"]
    ports = [admin.create("ports", network_id=inside)["id"] for _ in range(4)]
    floating = [admin.create("floatingips", floating_network_id=public)["id"] for _ in range(4)]
    paths = [f"/floatingips/{id}/port_forwardings" for id in floating]

    def forward(path, port, outer, inner, **more):
        ends = {"internal_port_id": port, "external_port_range": outer, "internal_port_range": inner}
        return "POST", path, {"port_forwarding": ends | more}

    def anywhere():
        length = rng.choice([0, 0, 1, 9])
        outer, inner = (rng.choice([0, 1, 2, 3, 11, 12, 65535 - length, 65525, 65535]) for _ in range(2))
        outer, inner = f"{outer}:{outer + length}", rng.choice([f"{inner}:{inner + length}", str(inner), None])
        protocol = rng.choice(["tcp", "udp", "sctp", "TCP", "dccp"])
        return forward(rng.choice(paths[:2]), rng.choice(ports[:2]), outer, inner or outer, protocol=protocol)

    accepted = 0
    for _ in range(10):
        accepted += sum(is_accepted(admin, *anywhere()) for _ in range(15))
        host.step()
        for path in paths[:2]:  # What takes their place in the next step may overlap them.
            for each in admin.get(path):
                admin.expect(204, "DELETE", f"{path}/{each['id']}")
    admin.expect(201, *forward(paths[2], ports[2], "1:65535", "1:65535"))
    admin.expect(201, *forward(paths[3], ports[3], f"1:{MOST_ENTRIES - 1}", f"2:{MOST_ENTRIES}"))
    admin.refused(409, *forward(paths[0], ports[0], "1", "1"))

    def check(listing):
        assert sum(len(each["map"].get("elem", ())) for each in listing if "map" in each) == MOST_ENTRIES

    assert accepted >= 40
    host.load(check)
