"""What security groups mean, said plainly, from nothing but what the API shows."""

from ipaddress import ip_address, ip_network

from tests.support.packets import ICMP, ICMP6, SCTP, TCP, UDP

_NAMES = {"tcp": TCP, "udp": UDP, "sctp": SCTP, "icmp": ICMP, "ipv6-icmp": ICMP6, "vrrp": 112, "pgm": 113}


def addresses_of(port):
    return [each["ip_address"] for each in (*port["fixed_ips"], *port["allowed_address_pairs"])]


class Reference:
    def __init__(self, api):
        self.ports = {port["name"]: port for port in api.list("ports")}
        self.groups = {group["id"]: group for group in api.list("security-groups")}
        self._address_groups = {each["id"]: each["addresses"] for each in api.list("address-groups")}

    def delivers(self, sender, receiver, packet, answering=None):
        """`answering` is the packet that it answers, which the receiver once got through."""
        ways = (self.ports[sender], "egress", "ingress"), (self.ports[receiver], "ingress", "egress")
        return is_among(packet.source, addresses_of(self.ports[sender])) and all(
            self._allows(port, way, packet)
            or bool(answering and self._is_stateful(port) and self._allows(port, back, answering))
            for port, way, back in ways
        )

    def _is_stateful(self, port):
        return any(self.groups[id]["stateful"] for id in port["security_groups"])

    def _allows(self, port, direction, packet):
        rules = (rule for id in port["security_groups"] for rule in self.groups[id]["security_group_rules"])
        far_end = packet.source if direction == "ingress" else packet.destination
        return any(
            (rule["direction"], rule["ethertype"]) == (direction, f"IPv{packet.version}")
            and _fits_protocol(rule, packet)
            and is_among(far_end, self._far_ends(rule))
            for rule in rules
        )

    def _far_ends(self, rule):
        if id := rule["remote_group_id"]:
            return [it for port in self.ports.values() if id in port["security_groups"] for it in addresses_of(port)]
        if id := rule["remote_address_group_id"]:
            return self._address_groups[id]
        return [rule["remote_ip_prefix"]] if rule["remote_ip_prefix"] else ["0.0.0.0/0", "::/0"]


def is_among(address, prefixes):
    return any(ip_address(address) in ip_network(each, strict=False) for each in prefixes)


def _fits_protocol(rule, packet):
    if (name := rule["protocol"]) is None:
        return True
    low, high = rule["port_range_min"], rule["port_range_max"]
    if packet.protocol != (ICMP6 if (name, packet.version) == ("icmp", 6) else _NAMES.get(name) or int(name)):
        return False
    if packet.protocol in (ICMP, ICMP6):
        return low in (None, packet.icmp_type) and high in (None, packet.icmp_code)
    return low is None or low <= packet.destination_port <= high
