"""Octavia's API for tests, and a load balancer's surroundings in the lab."""

import json
import sys
from contextlib import ExitStack
from pathlib import Path

from netmuster.client.waiting import wait_for
from tests.support.http import LBAAS, log_in

MIRROR = sys.executable, "-P", Path(__file__).with_name("mirror.py")
HEALTH = {"type": "HTTP", "url_path": "/health", "delay": 1, "timeout": 1, "max_retries": 1, "max_retries_down": 1}


class Octavia:
    """Paths are under /lbaas."""

    def __init__(self, caller):
        self.caller = caller

    def create(self, collection, values=None, /, **more):
        return self.caller.create(f"{LBAAS}/{collection}", values, **more)

    def update(self, collection, it, /, **changes):
        return self.caller.update(f"{LBAAS}/{collection}", it["id"], changes)

    def show(self, collection, it):
        return self.get(f"{collection}/{it['id']}")

    def get(self, path):
        return self.caller.get(f"/{LBAAS}/{path}")

    def expect(self, status, method, path, body=None):
        return self.caller.expect(status, method, f"/{LBAAS}/{path}", body)

    def refused(self, status, method, path, body=None):
        """Returns the message."""
        error = self.expect(status, method, path, body)
        assert set(error) == {"faultcode", "faultstring", "debuginfo"}
        return error["faultstring"]

    def states(self, balancer):
        """By name, the `operating_status` of each part in its status tree that has one."""

        def walk(node):
            yield from [(node["name"], node["operating_status"])] if node.get("name") else ()
            for child in (each for key in ("listeners", "pools", "members") for each in node.get(key, ())):
                yield from walk(child)

        return dict(walk(self.get(f"loadbalancers/{balancer['id']}/status")["loadbalancer"]))


def pool(*members, protocol="HTTP", **more):
    return {"protocol": protocol, "lb_algorithm": "ROUND_ROBIN", "members": list(members)} | more


def listener(port=80, default_pool=None, protocol="HTTP", **more):
    return {"protocol": protocol, "protocol_port": port, "default_pool": default_pool} | more


def rule(type, compare_type, value, **more):
    return {"type": type, "compare_type": compare_type, "value": value} | more


class Shop(ExitStack):
    """The members a and b on the network `back`, and a client on `front`. No router joins the two."""

    def __init__(self, site, front="10.1.0.0/24", back="10.2.0.0/24", **subnet):
        super().__init__()
        self.site, self.lb = site, Octavia(log_in(site.api.url, **site.credentials))
        self.front, self.back = site.network(front, **subnet), site.network(back, **subnet)
        for network in (self.front, self.back) if subnet else ():  # Each has its own, for SLAAC.
            site.router(network)
        last = site.lab.layout.hosts[-1]
        self.addresses = {"client": site.guest("client", last, self.front)}
        for name in "ab":
            self.addresses[name] = site.guest(name, last, self.back)
            self.enter_context(site.background(name, *MIRROR, "serve", name, 8080, 8081))
        for name in "ab":
            wait_for(lambda name=name: ":8081 " in site.out(name, "ss", "-Hltn"), f"{name} to listen")

    def member(self, name, port=8080, /, **more):
        where = {"address": self.addresses[name], "protocol_port": port, "subnet_id": self.back["subnet"]["id"]}
        return {"name": name} | where | more

    def both(self, **more):
        return pool(self.member("a"), self.member("b"), **more)

    def balance(self, *listeners, **more):
        where = {"name": "shop", "vip_subnet_id": self.front["subnet"]["id"]}
        self.balancer = self.lb.create("loadbalancers", where | more, listeners=list(listeners))
        self.listeners = {each["protocol_port"]: each for each in self.balancer["listeners"]}
        self.pools = {each["name"]: each for each in self.balancer["pools"]}
        self.await_active()
        return self.balancer

    def await_active(self):
        def is_done():
            shown = self.lb.show("loadbalancers", self.balancer)
            assert shown["provisioning_status"] != "ERROR", shown["status_description"]
            return shown["provisioning_status"] == "ACTIVE"

        wait_for(is_done, "the load balancer to be ACTIVE")
        self.site.settle()

    def change(self, collection, it, **changes):
        self.lb.update(collection, it, **changes)
        self.await_active()

    def change_member(self, name, of="", **changes):
        (found,) = (each for each in self.pools[of]["members"] if each["name"] == name)
        self.change(f"pools/{self.pools[of]['id']}/members", found, **changes)

    def ask_each(self, requests, client="client"):
        requests = [{"address": self.balancer["vip_address"]} | each for each in requests]
        return json.loads(self.site.run(client, *MIRROR, "ask", input=json.dumps(requests)).stdout)

    def ask(self, client="client", **request):
        return self.ask_each([request], client)[0]

    def answers(self, count=4, client="client", **request):
        """The sorted names of the members that answered. A dash stands for none."""
        return "".join(sorted(each["name"] for each in self.ask_each([request] * count, client)))

    def await_states(self, **states):
        wait_for(lambda: states.items() <= self.lb.states(self.balancer).items(), str(states))

    def sicken(self, name, port=8080, is_sick=True):
        self.site.run(name, "touch" if is_sick else "rm", f"/run/{name}.{port}.sick")
