"""A project in the lab, with security groups and with guests that need no DHCP."""

from netmuster.lab.guests import plug_guest


class Tenant:
    def __init__(self, site, name=None):
        self.site, self.api = site, site.api
        self.owner = {"project_id": site.project(name)} if name else {}
        self.ports = {}  # By guest.

    def network(self, *cidrs, **values):
        first, *rest = cidrs or ["10.0.0.0/24"]
        network = self.site.network(first, self.owner | values, enable_dhcp=False)
        for cidr in rest:
            self.api.create(
                "subnets", network_id=network["id"], cidr=cidr, ip_version=6, enable_dhcp=False, **self.owner
            )
        return network

    def group(self, *rules, egress=True, **values):
        """With the usual rules that allow all egress, or without."""
        group = self.api.create("security-groups", **self.owner, **values)
        for rule in () if egress else group["security_group_rules"]:
            self.api.delete("security-group-rules", rule["id"])
        for rule in rules:
            self.rule(group["id"], **rule)
        return group["id"]

    def rule(self, group_id, **values):
        values = {"direction": "ingress", "security_group_id": group_id} | self.owner | values
        return self.api.create("security-group-rules", **values)["id"]

    def guest(self, name, host, network, groups=None, address=None):
        """Returns its first address. Without `groups` it is in the default one."""
        chosen = {"security_groups": groups, "fixed_ips": address and [{"ip_address": address}]}
        values = self.owner | {key: value for key, value in chosen.items() if value is not None}
        port = self.ports[name] = self.api.create("ports", name=name, network_id=network["id"], **values)
        plug_guest(self.site.lab, name, host, port, network["mtu"])
        subnets = [self.api.show("subnets", ip["subnet_id"]) for ip in port["fixed_ips"]]
        commands = []
        for ip, subnet in zip(port["fixed_ips"], subnets, strict=True):
            length, options = subnet["cidr"].partition("/")[2], "nodad" * (subnet["ip_version"] == 6)
            commands.append(f"address add {ip['ip_address']}/{length} dev eth0 {options}")
            commands.append(f"route add default via {subnet['gateway_ip']}")
        self.site.run(name, "ip", "-batch", "-", input="\n".join(commands))
        return port["fixed_ips"][0]["ip_address"]

    def change(self, name, **changes):
        self.ports[name] = self.api.update("ports", self.ports[name]["id"], **changes)
        self.site.settle()

    def status(self, name):
        return self.api.show("ports", self.ports[name]["id"])["status"]

    def tap(self, name):
        return f"tap{self.ports[name]['id'][:11]}"


def tcp(port, **more):
    return {"protocol": "tcp", "port_range_min": port, "port_range_max": port} | more


def udp(port, **more):
    return tcp(port, **more) | {"protocol": "udp"}
