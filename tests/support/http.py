"""A plain HTTP caller, for tests that care about statuses and exact bodies."""

import json
from dataclasses import dataclass

import requests

LBAAS = "load-balancer/v2/lbaas"
_ROOTS = "/v3", "/load-balancer"


@dataclass
class Caller:
    """Paths are under /v2.0, unless they start with /v3, /load-balancer or ^, which stands for the server's root."""

    url: str
    token: str | None = None
    project_id: str | None = None

    def request(self, method, path, body=None, headers=()):
        """`body` is sent as JSON, or as it is if it is bytes."""
        path = path[1:] if path.startswith("^") else path if path.startswith(_ROOTS) else f"/v2.0{path}"
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        headers = (
            {"Content-Type": "application/json"} | dict(headers) | ({"X-Auth-Token": self.token} if self.token else {})
        )
        with requests.Session() as session:
            session.trust_env = False  # Or each call would search the environment for proxies.
            return session.request(method, self.url + path, data=data, headers=headers, timeout=120)

    def expect(self, status, method, path, body=None, headers=()):
        reply = self.request(method, path, body, headers)
        assert reply.status_code == status, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def refused(self, status, method, path, body=None):
        """Returns the NeutronError."""
        error = self.expect(status, method, path, body)["NeutronError"]
        assert set(error) == {"type", "message", "detail"}
        return error

    def get(self, path):
        """The reply's first value: the list of a collection, or the one member."""
        return next(iter(self.expect(200, "GET", path).values()))

    def pages(self, path, rel="next"):
        """All of a list, in its order, read by following one kind of link."""
        found = []
        while path:
            members, links = self.expect(200, "GET", path).values()
            found = found + members if rel == "next" else members + found
            path = next(("^" + each["href"].removeprefix(self.url) for each in links if each["rel"] == rel), None)
        return found

    def create(self, collection, values=None, /, **more):
        key = singular(collection)
        return self.expect(201, "POST", f"/{collection}", {key: {**(values or {}), **more}})[key]

    def update(self, collection, id, values=None, /, **more):
        key = singular(collection)
        return self.expect(200, "PUT", f"/{collection}/{id}", {key: {**(values or {}), **more}})[key]

    def delete(self, collection, id):
        self.expect(204, "DELETE", f"/{collection}/{id}")

    def router_port(self, cidr="10.0.0.0/24", router=None):
        """A new interface, on a new router unless one is given."""
        router_id = (router or self.create("routers"))["id"]
        body = {"subnet_id": self.network_with_subnet(cidr, enable_dhcp=False)[1]["id"]}
        added = self.expect(200, "PUT", f"/routers/{router_id}/add_router_interface", body)
        return self.get(f"/ports/{added['port_id']}")

    def network_with_subnet(self, cidr="10.0.0.0/24", network=None, **subnet):
        network = self.create("networks", network)
        version = 6 if ":" in cidr else 4
        return network, self.create("subnets", network_id=network["id"], cidr=cidr, ip_version=version, **subnet)


def login_body(username, password, project_name):
    domain = {"name": "Default"}
    identity = {
        "methods": ["password"],
        "password": {"user": {"name": username, "password": password, "domain": domain}},
    }
    return {"auth": {"identity": identity, "scope": {"project": {"name": project_name, "domain": domain}}}}


def log_in(url, username, password, project_name, **_):
    reply = Caller(url).request("POST", "/v3/auth/tokens", login_body(username, password, project_name))
    assert reply.status_code == 201, reply.text
    return Caller(url, reply.headers["X-Subject-Token"], reply.json()["token"]["project"]["id"])


def singular(collection):
    return collection.rpartition("/")[2].replace("policies", "policys").replace("-", "_")[:-1]
