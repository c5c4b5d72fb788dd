"""Traces, for a `Client` or a `Caller`, and a project to trace in."""

from urllib.parse import urlencode

from netmuster.client.waiting import wait_for

FLAT = {"router:external": True, "provider:network_type": "flat", "provider:physical_network": "public"}


def question(source, to, tcp=None, udp=None):
    ends = {"from": _named(source), "to": _named(to)}
    return ends | ({"protocol": "tcp" if tcp else "udp", "port": tcp or udp} if tcp or udp else {})


def trace(api, *ends, **port):
    path = f"/trace?{urlencode(question(*ends, **port))}"
    return api.get(path) if hasattr(api, "get") else api.call("GET", path)["trace"]


def live_trace(client, *ends, **port):
    id = client.call("POST", "/trace", {"trace": question(*ends, **port)})["trace"]["live"]["id"]
    wait_for(lambda: client.show("trace", id)["live"]["status"] == "DONE", "the probe")
    return client.show("trace", id)


def decider(traced):
    """The type and the id of what drops it, or None."""
    assert (traced["verdict"] == "dropped") == (traced["decided_by"] is not None)
    return traced["decided_by"] and (traced["decided_by"]["type"], traced["decided_by"]["id"])


def _named(end):
    return end if isinstance(end, str) else end["id"]


def with_two_hosts(cloud):
    """And the external network `public`."""
    cloud.join("host1"), cloud.join("host2")
    cloud.public = cloud.admin.network_with_subnet("198.18.0.0/16", {"name": "public", **FLAT}, enable_dhcp=False)[0][
        "id"
    ]
    return cloud


class Project:
    """`web` and `db` are on two subnets of the router `edge`, and on two hosts. All projects use the same addresses."""

    def __init__(self, cloud, name):
        self.cloud, self.api = cloud, cloud.account("member", name)
        self.edge = self.api.create("routers", name="edge", external_gateway_info={"network_id": cloud.public})
        self.front, self.back = self.subnet("10.1.0.0/24", self.edge), self.subnet("10.2.0.0/24", self.edge)
        self.web, self.db = self.guest("web", self.front), self.guest("db", self.back, "host2")

    def subnet(self, cidr, router=None, **values):
        _, subnet = self.api.network_with_subnet(cidr, enable_dhcp=False, **values)
        if router:
            self.api.expect(200, "PUT", f"/routers/{router['id']}/add_router_interface", {"subnet_id": subnet["id"]})
        return subnet

    def guest(self, name, subnet, host="host1", **values):
        port = self.api.create("ports", name=name, network_id=subnet["network_id"], **values)
        self.cloud.admin.update("ports", port["id"], {"binding:host_id": host})
        return port | {"address": port["fixed_ips"][0]["ip_address"]}

    def group(self, *rules, **values):
        group = self.api.create("security-groups", **values)
        for rule in rules:
            self.api.create("security-group-rules", {"direction": "ingress", "security_group_id": group["id"]} | rule)
        return group["id"]

    def floating(self, port=None):
        return self.api.create("floatingips", floating_network_id=self.cloud.public, port_id=port and port["id"])

    def trace(self, *ends, by=None, **port):
        self.cloud.settle()
        return trace(by or self.api, *ends, **port)
