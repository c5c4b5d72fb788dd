"""Calls `netmuster-cni` as a runtime does."""

import json


def open_network(site, cidr="10.0.0.0/24", name="blue", **subnet):
    return site.network(cidr, {"name": name, "hosts_may_attach": True}, **subnet)


class Runtime:
    """On one host. Its containers are named namespaces."""

    def __init__(self, site, host, **config):
        self._site, self.host = site, host
        self.config = {"cniVersion": "1.1.0", "name": "pods", "type": "netmuster-cni", "network": "blue"} | config

    def call(self, verb, container=None, config=(), **variables):
        """The exit status, and what was printed."""
        own = {"CNI_CONTAINERID": container, "CNI_NETNS": f"/run/netns/{container}", "CNI_IFNAME": "eth0"}
        variables = {"CNI_COMMAND": verb} | (own if container else {}) | variables
        text = config if isinstance(config, str) else json.dumps(self.config | dict(config))
        command = "env", *(f"{key}={value}" for key, value in variables.items()), "netmuster-cni"
        done = self._site.run(self.host, *command, input=text, check=False)
        assert done.stderr == ""
        return done.returncode, json.loads(done.stdout or "null")

    def do(self, *arguments, **more):
        status, reply = self.call(*arguments, **more)
        assert status == 0, reply
        return reply

    def refusal(self, *arguments, **more):
        status, reply = self.call(*arguments, **more)
        assert status == 1, reply
        return reply["code"], reply["msg"]

    def create(self, container):
        self._site.run(self.host, "ip", "netns", "add", container)

    def start(self, container, **more):
        self.create(container)
        return self.do("ADD", container, **more)

    def inside(self, container, *command):
        return self._site.run(self.host, "ip", "netns", "exec", container, *command, check=False)

    def pings(self, container, address):
        return self.inside(container, "ping", "-c1", "-W1", address).returncode == 0


def address_in(result, n=0):
    return result["ips"][n]["address"].partition("/")[0]


def own_ports(site):
    return sorted(port["name"] for port in site.api.list("ports", device_owner="host:namespace"))
