"""Calls chosen at random from what exists. They are free to be refused."""

from functools import partial

from tests.support import balancers
from tests.support.http import LBAAS

BALANCERS = f"../{LBAAS}/loadbalancers"  # The client's paths start in /v2.0.
# In an order in which they can be deleted, with how many there may be.
MOST = {
    "floatingips": 8,
    "fwaas/firewall_groups": 4,
    "lb/vips": 3,
    "lb/pools": 3,
    BALANCERS: 3,
    "routers": 8,
    "ports": 60,
    "networks": 9,
    "security-groups": 6,
}


class Work:
    def __init__(self, public, hosts, rng):
        self._public, self._hosts, self._rng = public, hosts, rng

    def step(self, api):
        rng, public = self._rng, self._public["id"]
        some, new = partial(self._some, api), partial(self._new, api)

        def network():
            if made := new("networks"):
                api.create("subnets", network_id=made["id"], ip_version=4, cidr=f"10.{rng.randrange(250)}.0.0/24")

        def pool():
            where = {"subnet_id": some("subnets"), "protocol": "TCP"}
            if made := new("lb/pools", lb_method="ROUND_ROBIN", **where):
                api.create("lb/vips", pool_id=made["id"], protocol_port=80, **where)

        def member():
            address = f"10.{rng.randrange(250)}.0.9"
            return {"address": address, "protocol_port": 8080, "subnet_id": some("subnets")}

        def balancer():
            served = balancers.listener(80, balancers.pool(member(), healthmonitor=balancers.HEALTH))
            new(BALANCERS, vip_subnet_id=some("subnets"), listeners=[served])

        def members():
            pools = f"../{LBAAS}/pools"
            api.call("PUT", f"/{pools}/{some(pools)}/members", {"members": [member(), member()]})

        def interface(verb):
            api.call("PUT", f"/routers/{some('routers')}/{verb}_router_interface", {"subnet_id": some("subnets")})

        def move():
            host = api.find("hosts", rng.choice(self._hosts))
            api.create("relocations", kind="move", resource_id=some("routers"), host_id=host["id"])

        binding = {"binding:host_id": rng.choice(self._hosts)}
        calls = [
            network,
            pool,
            balancer,
            members,
            lambda: new("fwaas/firewall_groups", ports=[some("ports", device_owner="network:router_interface")]),
            move,
            lambda: new("routers", external_gateway_info={"network_id": public}),
            lambda: interface("add"),
            lambda: interface("remove"),
            lambda: new("ports", network_id=some("networks"), **binding),
            lambda: api.update("ports", some("ports", device_owner=""), **binding),
            lambda: new("floatingips", floating_network_id=public, port_id=some("ports", device_owner="")),
            lambda: new("security-groups"),
            lambda: self._add_rule(api, some("security-groups"), some("security-groups")),
            lambda: api.update("ports", some("ports", device_owner=""), security_groups=[some("security-groups")]),
            lambda: api.create("relocations", kind="rebalance"),
            lambda: self._remove(api, (collection := rng.choice(list(MOST))), some(collection)),
        ]
        rng.choices(calls, [3, 2, 1, 2, 1, 1, 3, 8, 1, 6, 3, 5, 1, 2, 3, 0.2, 4])[0]()

    def _some(self, api, collection, **filters):
        return self._rng.choice(self._own(api, collection, **filters) or [{"id": "none"}])["id"]

    def _new(self, api, collection, **values):
        if len(self._own(api, collection)) < MOST[collection]:
            return api.create(collection, **values)
        return self._remove(api, collection, self._some(api, collection))

    def _add_rule(self, api, group_id, remote_id):
        ports = dict.fromkeys(("port_range_min", "port_range_max"), self._rng.randrange(1, 9))
        ends = {"security_group_id": group_id, "remote_group_id": remote_id}
        api.create("security-group-rules", direction="ingress", protocol="tcp", **ports, **ends)

    def clear(self, api):
        for collection in MOST:
            for each in self._own(api, collection):
                self._remove(api, collection, each["id"])

    def _own(self, api, collection, **filters):
        found = api.list(collection, **filters)
        return [
            each
            for each in found
            if self._public["id"] not in (each["id"], each.get("network_id")) and each.get("name") != "default"
            if filters or not each.get("device_owner")
        ]

    def _remove(self, api, collection, id):
        if collection == "routers":
            for port in api.list("ports", device_id=id, device_owner="network:router_interface"):
                api.call("PUT", f"/routers/{id}/remove_router_interface", {"port_id": port["id"]})
        if collection == "fwaas/firewall_groups":
            api.update(collection, id, ports=[])
        api.call("DELETE", f"/{collection}/{id}" + "?cascade=true" * (collection == BALANCERS))
