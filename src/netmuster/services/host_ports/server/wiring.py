"""What a guest would learn from DHCP, for one that is to be set up without it."""

from netmuster.extensions.server import Row, Transaction, ports_of
from netmuster.services.dhcp.model import DHCP_OWNER
from netmuster.services.host_ports.server.tables import open_networks

_SHOWN = ("id", "name", "network_id", "mac_address", "fixed_ips", "device_owner")
_NO_SERVER = ("0.0.0.0", "::")


def wiring_of(tx: Transaction, port: Row) -> Row:
    tx.registry.collections["port"].complete(tx, [port])
    network = tx.get(tx.table("network"), port["network_id"])
    subnets = {ip["subnet_id"]: tx.get(tx.table("subnet"), ip["subnet_id"]) for ip in port["fixed_ips"]}
    replicas = [it for it in ports_of(tx, network["id"]) if it["device_owner"] == DHCP_OWNER and it["host_id"]]
    servers = (address for subnet in subnets.values() for address in _name_servers(subnet, replicas))
    return {
        "port": {key: port[key] for key in _SHOWN},
        "network_name": (tx.first(open_networks, id=network["id"]) or network)["name"],
        "is_enabled": port["admin_state_up"] and network["admin_state_up"],
        "mtu": network["mtu"],
        "addresses": [_address(ip["ip_address"], subnets[ip["subnet_id"]]) for ip in port["fixed_ips"]],
        "host_routes": [route for subnet in subnets.values() for route in subnet["host_routes"]],
        "name_servers": [address for address in dict.fromkeys(servers) if address not in _NO_SERVER],
        "domain": next((it["fqdn"][len(it["hostname"]) + 1 : -1] for it in port["dns_assignment"]), ""),
    }


def _address(address: str, subnet: Row) -> Row:
    return {"address": f"{address}/{subnet['cidr'].partition('/')[2]}", "gateway": subnet["gateway_ip"]}


def _name_servers(subnet: Row, replicas: list[Row]) -> list[str]:
    own = [ip["ip_address"] for port in replicas for ip in port["fixed_ips"] if ip["subnet_id"] == subnet["id"]]
    return subnet["dns_nameservers"] or own
