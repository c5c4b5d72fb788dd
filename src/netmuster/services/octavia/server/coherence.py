"""What must hold among a load balancer's parts, whichever of them has changed, and how many it may have."""

from collections import defaultdict
from ipaddress import ip_address, ip_network

from netmuster.extensions.server import BadRequest, Conflict, InvalidInput, Row
from netmuster.services.lbaas.model import Handling
from netmuster.services.octavia.server.design import handling
from netmuster.services.octavia.server.tree import Tree

# In one load balancer. Its host reads all of its members' health each second, and loads it whole at each change.
MOST = {"listeners": 100, "pools": 100, "members": 2000, "policies": 500, "rules": 1000}
MOST_RULES = 50  # Of one policy: a line of haproxy's has at most 64 words.
_PROXY = ("PROXY", "PROXYV2")
_POOL_PROTOCOLS = {
    "TCP": ("TCP", "HTTP", "HTTPS", *_PROXY),
    "HTTP": ("HTTP", *_PROXY),
    "HTTPS": ("HTTPS", "TCP", *_PROXY),
}


def check(tree: Tree) -> None:
    _check_size(tree)
    for listener in tree.listeners:
        _check_listener(tree, listener)
    own = {(ip_address(address), each["protocol_port"]) for address in tree.addresses for each in tree.listeners}
    taken = set[tuple[object, ...]]()
    for member in tree.members:
        where, named = (ip_address(member["address"]), member["protocol_port"]), "{address}, port {protocol_port}"
        if where in own:
            raise InvalidInput(f"{named.format_map(member)}, would be both a member and a listener of its own.")
        if (member["pool_id"], *where) in taken:
            raise Conflict(f"Pool {member['pool_id']} already has a member at {named.format_map(member)}.")
        taken.add((member["pool_id"], *where))


def _check_size(tree: Tree) -> None:
    for name, most in MOST.items():
        if len(getattr(tree, name)) > most:
            raise BadRequest(f"A load balancer may have at most {most} {name}.")
    if any(len(rules) > MOST_RULES for rules in tree.rules_of.values()):
        raise BadRequest(f"An L7 policy may have at most {MOST_RULES} rules.")
    ways = defaultdict[str, set[Handling]](set)
    for listener in tree.listeners:
        way = handling(tree, listener)
        for pool in tree.pools_of(listener):
            ways[pool["id"]].add(way)
    if sum(len(tree.members_of[id]) * len(each) for id, each in ways.items()) > MOST["members"]:
        raise BadRequest(
            f"A load balancer may have at most {MOST['members']} members, and a pool's count again "
            "for each listener that calls them with other timeouts or by another protocol."
        )


def _check_listener(tree: Tree, it: Row) -> None:
    versions = {ip_address(address).version for address in tree.addresses}
    for cidr in it["allowed_cidrs"] or ():
        if (version := ip_network(cidr, strict=False).version) not in versions:
            raise InvalidInput(f"allowed_cidrs has {cidr}, and the load balancer has no IPv{version} VIP.")
    if it["protocol"] != "HTTP" and (it["insert_headers"] or tree.policies_of[it["id"]]):
        what = "insert_headers" if it["insert_headers"] else "L7 policies"
        raise InvalidInput(f"Only an HTTP listener can have {what}, and this one is for {it['protocol']}.")
    for pool in tree.pools_of(it):
        if pool["protocol"] not in _POOL_PROTOCOLS[it["protocol"]]:
            raise InvalidInput(f"A listener for {it['protocol']} cannot lead to a pool for {pool['protocol']}.")
        if (pool["session_persistence"] or {}).get("type", "").endswith("COOKIE") and not tree.speaks_http(it):
            raise InvalidInput(f"Cookies cannot be seen in {it['protocol']} traffic. Use SOURCE_IP persistence.")
