"""Valid requests about things that exist, each with one value changed. Generated ids seldom get as far as these do."""

import os
import random
import re

import pytest

from tests.support.http import LBAAS
from tests.support.inhabited import RULES, filled, inhabit, octavia_bodies

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

ODD = [
    *(None, True, False, -1, 0, 1, 4, 6, 33, 64, 129, 65535, 65536, 2**31, 10**30, 1.5, [], {}, [None], [{}]),
    *("", "*", "a\0b", "é" * 255, "x" * 1025, "PARENT", "default", "icmp", "IPv6", "1:65535", "9:1"),
    *("10.0.0.1", "0.0.0.0/0", "0.0.0.0/26", "10.32.0.0/15", "::/0", "::/64", "fe80::1%1", "::ffff:10.0.0.1"),
    *("9999-12-31T23:59:59-23:00", "0001-01-01T00:00:00+23:00"),
]
TRIES = int(os.environ.get("FUZZ_EXAMPLES", "4"))  # For each attribute.
# Those of the fleet and of accounts would take the cloud from under the rest, and tags take no attributes.
LEFT_TO_SCHEMATHESIS = r"/v3/(?!.*credentials).*|/v2.0/(agent|host|join_token|relocation).*|.*/tags"


def valid_bodies(admin, ids):
    """By the route or its last word, for creations and actions. An update is valid with nothing in it."""
    on_network, http = {"network_id": ids["networks"]}, {"subnet_id": ids["subnets"], "protocol": "HTTP"}
    (scoped,), (server,) = admin.get("/networks?name=scoped"), admin.get("/ports?name=server")
    owner, monitor = {"project_id": server["project_id"]}, {"type": "TCP", "delay": 5, "timeout": 2, "max_retries": 3}
    pool = admin.create("lb/pools", http | owner, lb_method="ROUND_ROBIN")["id"]
    unused = admin.create("fwaas/firewall_rules", owner)["id"]
    rule = {"direction": "ingress", "protocol": "tcp", "port_range_min": 1, "port_range_max": 2}
    group = {"object_type": "security_group", "object_id": ids["security-groups"]}
    routes = {"routes": [{"destination": "10.9.0.0/24", "nexthop": "10.0.0.9"}]}
    octavia = octavia_bodies(ids)
    octavia["healthmonitors"]["pool_id"] = admin.create(f"{LBAAS}/pools", octavia["pools"])["id"]
    return {
        **octavia,
        **{f"/{LBAAS}/{path}": octavia[path.rpartition("/")[2]] for path in ("pools", "pools/{pool_id}/members")},
        **{name: {} for name in ("networks", "routers", "security-groups", "address-groups", "policies")},
        **{f"firewall_{name}": {} for name in ("rules", "policies", "groups")},
        **RULES,
        "subnets": {"network_id": scoped["id"], "ip_version": 4, "subnetpool_id": ids["subnetpools"], "prefixlen": 26},
        "ports": on_network,
        "floatingips": {"floating_network_id": admin.get("/networks?router:external=true")[0]["id"]},
        "port_forwardings": {"internal_port_id": server["id"], "internal_port": 22, "external_port": 22},
        "security-group-rules": rule | {"security_group_id": ids["security-groups"]},
        "default-security-group-rules": rule,
        "address-scopes": {"ip_version": 4},
        "subnetpools": {"prefixes": ["10.128.0.0/16"]},
        "rbac-policies": group | {"action": "access_as_shared", "target_tenant": "friend"},
        "application_credentials": {"name": "new"},
        "trace": {"from": server["id"], "to": "10.0.0.1"},
        "rotations": {"key": "ca"},
        "bindings": {"host": admin.get("/hosts")[0]["name"]},
        "pools": http | {"lb_method": "ROUND_ROBIN"},
        "vips": http | {"pool_id": pool, "protocol_port": 80},
        "members": {"pool_id": pool, "address": "10.0.0.9", "protocol_port": 80},
        "health_monitors": monitor,
        "/v2.0/lb/pools/{id}/health_monitors": {"id": admin.create("lb/health_monitors", monitor | owner)["id"]},
        **{f"{verb}_prefixes": {"prefixes": ["10.33.0.0/16"]} for verb in ("add", "remove")},
        **{f"{verb}_addresses": {"addresses": ["198.51.100.0/24"]} for verb in ("add", "remove")},
        **{f"{verb}_extraroutes": routes for verb in ("add", "remove")},
        **{f"{verb}_rule": {"firewall_rule_id": unused} for verb in ("insert", "remove")},
        **{f"{verb}_router_interface": {"subnet_id": scoped["subnets"][0]} for verb in ("add", "remove")},
    }


def properties(document, schema):
    if reference := schema.get("$ref"):
        return properties(document, document["components"]["schemas"][reference.rpartition("/")[2]])
    of_choices = {key: it for each in schema.get("anyOf", ()) for key, it in properties(document, each).items()}
    return schema.get("properties", of_choices)


def writes(document):
    """Each route that takes a body, with the key that wraps its attributes, if one does, and their names."""
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            if "requestBody" in operation and not re.fullmatch(LEFT_TO_SCHEMATHESIS, path):
                outer = properties(document, operation["requestBody"]["content"]["application/json"]["schema"])
                wrapper = next((key for key in outer if properties(document, outer[key])), None)
                yield method.upper(), path, wrapper, sorted(properties(document, outer[wrapper]) if wrapper else outer)


def test_each_write_takes_a_valid_body_and_survives_odd_values(cloud, caplog):
    """A new route fails here until it has a valid body above."""
    cloud.join("a")
    admin, rng, ids = (
        cloud.admin,
        random.Random(0),
        inhabit(cloud) | {"quotas": cloud.member.project_id, "bindings": "a"},
    )
    bodies, known, failed = valid_bodies(admin, ids), sorted(ids), []
    with_room = ids | {"qos/policies": admin.create("qos/policies")["id"]}  # A policy takes one rule of each kind.

    def odd_value():
        one = ids[rng.choice(known)] if rng.random() < 0.15 else rng.choice(ODD)
        return [one] if rng.random() < 0.15 else one

    def send(caller, method, path, wrapper, values):
        reply = caller.request(method, path, {wrapper: values} if wrapper else values)
        if reply.status_code >= 500 and (reply.status_code, LBAAS in path) != (501, True):  # Octavia's "not built".
            failed.append((method, path, values))
        if reply.status_code == 201 and "id" in (made := reply.json()[wrapper]):
            admin.request("DELETE", f"{path}/{made['id']}")
        return reply

    routes = list(writes(admin.expect(200, "GET", "^/openapi")))
    for is_odd in (False, True):
        # Creations first, as an update may take from them what they build on.
        for method, route, wrapper, keys in sorted(routes, key=lambda each: each[0] != "POST"):
            path = filled(re.sub(r"{\w+}", "*", route), with_room if method == "POST" else ids)
            last = route.rpartition("/")[2]
            valid = {} if last.startswith("{") else bodies.get(route) or bodies[last]
            # A batch that keeps what is there, since later requests name that.
            path += "?additive_only=true" * ((method, last) == ("PUT", "members"))
            valid = {"members": [valid | {"protocol_port": 8}]} if (method, last) == ("PUT", "members") else valid
            callers = [cloud.member] if last == "application_credentials" else [admin, cloud.member]
            if not is_odd and not (reply := send(callers[0], method, path, wrapper, valid)).ok:
                failed.append((method, route, reply.text))
            for key in [*keys, *(["router"] if "quotas" in route else [])] * TRIES * is_odd:
                send(rng.choice(callers), method, path, wrapper, valid | {key: odd_value()})

    assert not failed, "\n".join(map(str, failed))
    cloud.settle()
    assert [fault for fault in cloud.status()["faults"] if "set aside" in fault or "not healthy" in fault] == []
    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []
