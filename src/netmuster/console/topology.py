"""Lays out a project's drawing as a tree: outside networks, their routers, and those routers' networks. No I/O.

A tree has no crossing lines however large it grows. A network that is on several routers is drawn in full under the
first, and only named under the others.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import NamedTuple

from netmuster.console.api import Json
from netmuster.console.estate import Estate, gateway_of
from netmuster.console.wording import label, naturally, tone_of

_UNDRAWN_OWNERS = ("network:", "neutron:LOADBALANCER", "Octavia")  # Their ports are parts of something else.
_CHIPS_ON_A_PAGE, _FEWEST_CHIPS = 48, 8

Finds = Callable[..., bool]


@dataclass(frozen=True, slots=True)
class Node:
    type: str
    id: str
    label: str
    status: str
    addresses: Sequence[str] = ()
    end: str | None = None  # What a trace knows it by, if packets can start or end there.
    marks: Sequence[str] = ()
    inside: Sequence["Node"] = ()  # A network's ports, or a port's floating IPs.
    left_out: Sequence["Node"] = ()
    service: Json = field(default_factory=dict)  # The protocol and port to trace to, where a ping would not do.

    @property
    def is_ailing(self) -> bool:
        return tone_of(self.status) == "bad"

    def matches(self, finds: Finds) -> bool:
        return finds(self.label, self.id, *self.addresses)

    def has_a_match(self, finds: Finds) -> bool:
        return self.matches(finds) or any(each.has_a_match(finds) for each in self.inside)


class Branch(NamedTuple):
    """One way from the root to a leaf. The drawing is searched and paged by these."""

    outside: Node | None
    router: Node | None
    network: Node | None


def marks_of(it: Json, project_id: str, lent: frozenset[str]) -> list[str]:
    """Of a network or a group, as that project sees it."""
    if it.get("router:external"):
        return ["external", *["shared"] * it["shared"]]
    if it["project_id"] != project_id:
        return ["shared with you"]
    return ["shared by you"] * (it["shared"] or it["id"] in lent)


def is_a_guest(port: Json) -> bool:
    return not port["device_owner"].startswith(_UNDRAWN_OWNERS)


def addresses_of(port: Json) -> list[str]:
    return [each["ip_address"] for each in port["fixed_ips"]]


def branches(estate: Estate) -> list[Branch]:
    networks, spare = _networks(estate), defaultdict(list)
    for each in estate.floating_ips:
        if not each["port_id"] and not each["port_forwardings"]:
            spare[each["floating_network_id"]].append(_floating(each))
    outer = {each["id"] for each in estate.networks if each["router:external"]} | {*spare}
    outer |= {gateway_of(each).get("network_id") for each in estate.routers}
    outsides = {id: replace(it, inside=_in_order(spare[id])) for id, it in networks.items() if id in outer}
    joined = defaultdict(set)
    for port in estate.interfaces:
        joined[port["device_id"]].add(port["network_id"])

    found = []
    for each in estate.routers:
        gateway = gateway_of(each)
        addresses = [it["ip_address"] for it in gateway.get("external_fixed_ips", ())]
        router = Node("router", each["id"], label(each), each["status"], addresses)
        behind: Sequence[Node | None] = [networks[id] for id in joined[each["id"]] if id in networks]
        found += [Branch(outsides.get(gateway.get("network_id", "")), router, it) for it in behind or [None]]
    routed, reached = {it.network.id for it in found if it.network}, {it.outside.id for it in found if it.outside}
    alone = [it for id, it in networks.items() if id not in routed and (it.inside or id not in outsides)]
    found += [Branch(None, None, it) for it in alone]
    found += [Branch(it, None, None) for id, it in outsides.items() if id not in reached]
    return sorted(found, key=_place)


def matching(found: Iterable[Branch], finds: Finds) -> list[Branch]:
    """A router or network that matches keeps all that it has. Any other network keeps only the ports that match."""

    def narrowed(node: Node | None) -> Node | None:
        if node is None or node.matches(finds):
            return node
        return replace(node, inside=[each for each in node.inside if each.has_a_match(finds)])

    kept, outsides = [], {}
    for branch in found:
        outside = narrowed(branch.outside)
        if any(node and node.matches(finds) for node in branch):
            kept.append(branch._replace(outside=outside))
        elif (network := narrowed(branch.network)) and network.inside:
            kept.append(Branch(outside, branch.router, network))
        elif outside and outside.inside:
            outsides[outside.id] = outside
    drawn = {it.outside.id for it in kept if it.outside}
    return kept + [Branch(it, None, None) for id, it in outsides.items() if id not in drawn]


def tree(page: Sequence[Branch]) -> list[Json]:
    """The fewer networks share a page, the more of its ports each one shows."""
    inhabited = {it.network.id for it in page if it.network and it.network.inside}
    most = max(_CHIPS_ON_A_PAGE // max(len(inhabited), 1), _FEWEST_CHIPS)
    drawn: set[str] = set()

    def leaf(network: Node) -> Json:
        is_repeat = network.id in drawn
        drawn.add(network.id)
        return {"node": _cut(network, most), "is_repeat": is_repeat}

    return [
        {
            "node": outside and _cut(outside, _FEWEST_CHIPS),
            "routers": [
                {"node": router, "networks": [leaf(it.network) for it in behind if it.network]}
                for router, behind in groupby(below, lambda it: it.router)
            ],
        }
        for (outside, _), below in groupby(page, lambda it: (it.outside, it.router is None))
    ]


def every_node(found: Iterable[Branch]) -> list[Node]:
    nodes: dict[str, Node] = {}
    tops = {(number, node.id): node for branch in found for number, node in enumerate(branch) if node}
    for top in tops.values():
        for node in (top, *top.inside, *(each for chip in top.inside for each in chip.inside)):
            nodes.setdefault(node.id, node)
    return list(nodes.values())


def _networks(estate: Estate) -> dict[str, Node]:
    floating, chips, cidrs = defaultdict(list), defaultdict(list), defaultdict(list)
    for each in estate.floating_ips:
        floating[each["port_id"]].append(_floating(each))
        forwarded = defaultdict(list)
        for it in each["port_forwardings"]:
            forwarded[it["internal_port_id"]].append(it)
        for port_id, (first, *more) in forwarded.items():
            ports = str(first.get("external_port") or first["external_port_range"]).replace(":", "-")
            text = f"{each['floating_ip_address']}:{ports}{f' +{len(more)}' if more else ''}"
            service = {"protocol": first["protocol"], "port": ports.partition("-")[0]}
            floating[port_id].append(replace(_floating(each), label=text, service=service))
    for port in filter(is_a_guest, estate.ports):
        id, marks = port["id"], ["another project's"] * (port["project_id"] != estate.project_id)
        end = None if marks else id
        chip = Node("port", id, label(port), port["status"], addresses_of(port), end, marks, floating[id])
        chips[port["network_id"]].append(chip)
    for each in estate.balancers:
        port_id = each["vip_port_id"]
        addresses, inside = ([each["vip_address"]], floating[port_id]) if port_id else ([], [])
        chip = Node(each["type"], each["id"], label(each), each["status"], addresses, port_id, (), inside)
        chips[each["vip_network_id"]].append(chip)
    for subnet in estate.subnets:
        cidrs[subnet["network_id"]].append(subnet["cidr"])
    return {
        id: Node("network", id, label(it), it["status"], sorted(cidrs[id]), None, marks, _in_order(chips[id]))
        for it in estate.networks
        for id, marks in [(it["id"], marks_of(it, estate.project_id, estate.lent))]
    }


def _floating(it: Json) -> Node:
    address = it["floating_ip_address"]
    return Node("floatingip", it["id"], address, it["status"], end=address)


def _in_order(chips: Iterable[Node]) -> list[Node]:
    return sorted(chips, key=lambda it: (it.type == "port", naturally(it.label), it.id))


def _cut(node: Node, most: int) -> Node:
    """What ails is never among those left out, while there is room for it."""
    ranked = sorted(node.inside, key=lambda it: (not it.is_ailing, it.type == "port", not it.inside))
    return replace(node, inside=_in_order(ranked[:most]), left_out=ranked[most:])


def _place(branch: Branch) -> list[object]:
    """What is routed comes first, and what the project does not use comes last."""
    outside, router, network = branch
    is_unused = network is not None and not network.inside and "shared with you" in network.marks
    kind = router is None, (outside is None) == (router is not None), is_unused and router is None
    return [*kind, *((naturally(it.label), it.id) if it else ([], "") for it in branch)]
