"""Security groups' step in a trace."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from ipaddress import ip_network

from sqlalchemy import select

from netmuster.extensions.server import Dropped, Packet, Row, Thing, Trace, Tracer, is_in, is_service_port
from netmuster.services.security_groups.model import REQUIREMENT, Addresses, Direction, Group, PortGroups, Rule
from netmuster.services.security_groups.server.tables import address_groups, groups, members, rules

_STEP = "security groups"
_PROTOCOLS = {1: "icmp", 6: "tcp", 17: "udp", 58: "ipv6-icmp"}
_CLIENTS_PORTS = "1024:65535"


class GroupTracer(Tracer):
    requirements = (REQUIREMENT,)

    def __init__(self, trace: Trace) -> None:
        super().__init__(trace)
        self._allowed: dict[tuple[str, Packet], Group] = {}  # By port, the requests that a stateful group let by.
        self._group = cache(lambda id: trace.thing("security_group", self.tx.get(groups, id)))
        self._rule = cache(lambda id: trace.thing("security_group_rule", self.tx.get(rules, id)))
        self._listed_as = cache(self._find_listed)

    def leaving(self, port: Row, packet: Packet) -> None:
        self._judge(port, packet, "egress")

    def entering(self, port: Row, packet: Packet) -> None:
        self._judge(port, packet, "ingress")

    def _judge(self, port: Row, packet: Packet, direction: Direction) -> None:
        ids = [id for each in self.trace.values(PortGroups, port["id"]) for id in each.group_ids]
        if not ids and (is_service_port(port) or not port["port_security_enabled"]):
            return
        if is_service_port(port) and packet.is_reply and packet.protocol == "icmp":  # A VIP's role asks only once.
            return
        if packet.is_reply and (group := self._allowed.get((port["id"], packet.reversed()))):
            text = f"It is a reply, and {self._group(group.id)} is stateful."
            self.trace.passes(_STEP, text, replace(self._group(group.id), changed_at=None))  # The rule is what counts.
            return
        own = [group for id in ids for group in self.trace.values(Group, id)]
        for group, rule in ((each, it) for each in own for it in each.rules):
            if self._fits(rule, packet, direction):
                if group.stateful:
                    self._allowed[port["id"], packet] = group
                self._allow(group, rule, _far_end(packet, direction))
                return
        raise self._drop(port, own, packet, direction)

    def _fits(self, rule: Rule, packet: Packet, direction: Direction) -> bool:
        far_end = _far_end(packet, direction)
        return (
            (rule.direction, rule.version) == (direction, packet.version)
            and rule.protocol in (None, packet.protocol_number)
            and (rule.ports is None or rule.ports[0] <= packet.port <= rule.ports[1])
            and (rule.icmp_type is None or (rule.icmp_type == packet.icmp_type and not rule.icmp_code))
            and (rule.prefix is None or is_in(far_end, rule.prefix))
            and (rule.remote_id is None or self._listed_as(rule.remote_id, far_end) is not None)
        )

    def _find_listed(self, remote_id: str, address: str) -> str | None:
        """The address group or the port that brings it in. Few ports are read, as a group can have the whole fleet."""
        if any(is_in(address, *each.addresses) for each in self.trace.values(Addresses, remote_id, "address_group")):
            return remote_id
        its = select(members.c.port_id).filter_by(security_group_id=remote_id)
        for port_id in self.tx.values(its.where(members.c.port_id.in_(self.trace.users_of(address)))):
            told = self.trace.values(Addresses, port_id, PortGroups.kind)
            if any(is_in(address, *each.addresses) for each in told if each.remote_id == remote_id):
                return str(port_id)
        return None

    def _allow(self, group: Group, rule: Rule, far_end: str) -> None:
        if rule.remote_id and (id := self._listed_as(rule.remote_id, far_end)):
            resource = "address_group" if id == rule.remote_id else "port"
            self.trace.relies_on(replace(self.trace.thing(resource, self.tx.load(resource, id)), published_as=id))
        it = replace(self._rule(rule.id), published_as=group.id)
        words = f": {self._in_words(rule)}" if it.id else ""
        self.trace.passes(_STEP, f"A rule of {self._group(group.id)} allows it{words}.", it)

    def _drop(self, port: Row, own: Sequence[Group], packet: Packet, direction: Direction) -> Dropped:
        it, named = self.trace.thing("port", port), [self._group(group.id) for group in own]
        what = (
            f"{packet.protocol} to port {packet.port}" if packet.port else "this reply" if packet.is_reply else "a ping"
        )
        way = f"{direction} rule for {what} {_preposition(direction)} {_far_end(packet, direction)}"
        if not own:
            text = f"There is no security group on {it}, so it passes nothing."
        else:
            text = f"The groups of {it} have no {way}. It is in {', '.join(dict.fromkeys(map(str, named)))}."
            text += " A stateless group needs rules for replies too." * (packet.is_reply and not own[0].stateful)
        return Dropped(_STEP, text, it, _commands(it, named, packet, direction) if it.is_yours else ())

    def _in_words(self, rule: Rule) -> str:
        what = "everything" if rule.protocol is None else _PROTOCOLS.get(rule.protocol, f"protocol {rule.protocol}")
        if rule.ports:
            what += " " + "-".join(map(str, dict.fromkeys(rule.ports)))
        far_end = rule.prefix or f"any IPv{rule.version} address"
        if rule.remote_id:
            listed = self.tx.first(address_groups, id=rule.remote_id)
            far_end = str(self.trace.thing("address_group", listed) if listed else self._group(rule.remote_id))
        return f"{what} {_preposition(rule.direction)} {far_end}"


def _commands(port: Thing, own: Sequence[Thing], packet: Packet, direction: Direction) -> list[str]:
    """They open no more than this packet needs."""
    ports = _CLIENTS_PORTS if packet.is_reply else packet.port
    what = f"--dst-port {ports}" if packet.port else f"--icmp-type {packet.icmp_type}"
    match = f"--ethertype IPv{packet.version} --protocol {_PROTOCOLS[packet.protocol_number]} {what}"
    far_end = ip_network(_far_end(packet, direction))
    rule = f"openstack security group rule create --{direction} {match} --remote-ip {far_end}"
    # A rule in `default` would open most of the project's ports.
    if yours := sorted((each for each in own if each.is_yours), key=lambda it: it.name == "default"):
        return [f"{rule}{yours[0].for_project} {yours[0].id}"]
    name = f"port-{port.id}"
    return [
        f"openstack security group create{port.for_project} {name}",
        f"{rule}{port.for_project} {name}",
        f"openstack port set --security-group {name} {port.id}",
    ]


def _far_end(packet: Packet, direction: Direction) -> str:
    return packet.source if direction == "ingress" else packet.destination


def _preposition(direction: Direction) -> str:
    return "from" if direction == "ingress" else "to"
