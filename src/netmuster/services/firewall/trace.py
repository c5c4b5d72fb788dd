"""The firewall's step in a trace."""

from dataclasses import replace

from netmuster.extensions.server import Dropped, Packet, Row, Thing, Tracer, is_in
from netmuster.services.firewall.model import EXTENSION, PortFirewall, PortRange, Rule
from netmuster.services.firewall.server.enforcement import enabled_rules
from netmuster.services.firewall.server.tables import groups, guarded_ports

_STEP = "firewall"


class FirewallTracer(Tracer):
    requirements = (EXTENSION,)

    def forwarding(self, inward: Row, outward: Row, packet: Packet, is_tracked: bool) -> None:
        for port, side in (inward, "egress"), (outward, "ingress"):
            if guarded := self.tx.first(guarded_ports, id=port["id"]):
                self._judge(guarded, side, packet, is_tracked)

    def _judge(self, guarded: Row, side: str, packet: Packet, is_tracked: bool) -> None:
        row = self.tx.get(groups, guarded["group_id"])
        group, policy_id = self.trace.thing("firewall_group", row), row[f"{side}_firewall_policy_id"]
        if is_tracked:
            self.trace.passes(_STEP, f"It is the reply to what {group} allowed.", group)
            return
        if packet.is_reply and packet.protocol != "udp":
            text = f"The request did not come through this router, so {group} knows of no such connection."
            raise Dropped(_STEP, text, group)
        if not row["admin_state_up"]:
            command = f"openstack firewall group set --enable {group.id}"
            raise Dropped(_STEP, f"Nothing passes {group}, which is disabled.", group, [command] * group.is_yours)
        # With no driver that reaches the hosts there is no value, and the port passes nothing.
        told = [rule for each in self.trace.values(PortFirewall, guarded["id"]) for rule in getattr(each, side)]
        if (position := next((n for n, rule in enumerate(told) if _fits(rule, packet)), None)) is None:
            text = f"No {side} rule of {group} fits, and what none allows is dropped."
            raise Dropped(_STEP, text, group, _commands(group, side, policy_id, packet, None))
        rule = self.trace.thing("firewall_rule", enabled_rules(self.tx, policy_id)[position])
        if told[position].action != "allow":
            verb = "denies" if told[position].action == "deny" else "rejects"
            text = f"The first {side} rule of {group} that fits is {rule}, which {verb} it."
            raise Dropped(_STEP, text, rule, _commands(group, side, policy_id, packet, rule))
        is_pending = guarded["status"].startswith("PENDING")
        text = f"The first {side} rule of {group} that fits is {rule}, which allows it."
        self.trace.passes(_STEP, text, replace(rule, is_pending=is_pending))


def _fits(rule: Rule, packet: Packet) -> bool:
    return (
        rule.ip_version == packet.version
        and rule.protocol in (None, packet.protocol_number)
        and (rule.source is None or is_in(packet.source, rule.source))
        and (rule.destination is None or is_in(packet.destination, rule.destination))
        and _is_among(packet.source_port, rule.source_ports)
        and _is_among(packet.port, rule.destination_ports)
    )


def _is_among(port: int, ports: PortRange | None) -> bool:
    return ports is None or ports[0] <= port <= ports[1]


def _commands(group: Thing, side: str, policy_id: str | None, packet: Packet, before: Thing | None) -> list[str]:
    if not group.is_yours or (before and not before.id):
        return []
    name = "-".join(map(str, filter(None, ("allow", packet.protocol, packet.source, packet.destination, packet.port))))
    ends = f"--source-ip-address {packet.source} --destination-ip-address {packet.destination}"
    match = f"--ip-version {packet.version} --protocol {packet.protocol} {ends}"
    match += f" --destination-port {packet.port}" if packet.port else ""
    create = f"openstack firewall group rule create{group.for_project} --action allow {match} {name}"
    if policy_id:
        place = f"--insert-before {before.id} " if before else ""
        return [create, f"openstack firewall group policy add rule {place}{policy_id} {name}"]
    return [
        create,
        f"openstack firewall group policy create{group.for_project} --firewall-rule {name} {name}",
        f"openstack firewall group set --{side}-firewall-policy {name} {group.id}",
    ]
