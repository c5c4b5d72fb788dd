"""A load balancer's ports: one for its VIPs, and one on each further subnet that its members are on."""

from contextlib import suppress
from ipaddress import ip_address, ip_network

from netmuster.extensions.server import (
    BadRequest,
    Conflict,
    InvalidInput,
    NoFreeAddress,
    NotAllowed,
    PortKind,
    Row,
    Transaction,
    is_service_port,
    ports_of,
    subnets_of,
)
from netmuster.services.lbaas.model import MEMBER_SIDE_OWNER, VIP_OWNER
from netmuster.services.octavia.server.fields import unsupported
from netmuster.services.octavia.server.tables import members
from netmuster.services.octavia.server.tree import Tree

VIP = PortKind(VIP_OWNER, purpose="VIP", takes_security_groups=True)
# It may outlast its members by their connections. While there are members, `on_subnet_change` keeps the subnet.
MEMBER_SIDE = PortKind(MEMBER_SIDE_OWNER, purpose="way to the members", goes_with_network=True, leaves_subnet=True)
MOST_SUBNETS = 16  # Of members.


def provide_vip(tx: Transaction, given: Row) -> Row:
    """The columns of a new load balancer that say where it is."""
    port, left_group_id = _adopted(tx, given) if given["vip_port_id"] else (_made(tx, given), None)
    asked = {"subnet_id": given["vip_subnet_id"], "ip_address": given["vip_address"]}
    free, chosen = list(port["fixed_ips"]), []
    for wish in asked, *given["additional_vips"]:
        fitting = [ip for ip in free if all(wish.get(key) in (None, ip[key]) for key in ip)]
        if not fitting:
            raise InvalidInput(f"Port {port['id']} lacks an address that the load balancer is to have.")
        chosen.append(fitting[0])
        free.remove(fitting[0])
    if given["vip_network_id"] not in (None, port["network_id"]):
        raise InvalidInput(f"The VIP is not on network {given['vip_network_id']}.")
    return {
        "vip_port_id": port["id"],
        "vip_network_id": port["network_id"],
        "vip_subnet_id": chosen[0]["subnet_id"],
        "vip_address": chosen[0]["ip_address"],
        "additional_vips": [ip | {"port_id": port["id"]} for ip in chosen[1:]],
        "has_borrowed_port": bool(given["vip_port_id"]),
        "left_group_id": left_group_id,
    }


def _made(tx: Transaction, given: Row) -> Row:
    subnet = tx.load("subnet", given["vip_subnet_id"]) if given["vip_subnet_id"] else _subnet_for(tx, given)
    first = {"subnet_id": subnet["id"], "ip_address": given["vip_address"]}
    further = [{key: each.get(key) for key in first} for each in given["additional_vips"]]
    if any(each.get("port_id") for each in given["additional_vips"]):
        raise unsupported("a port of its own for an additional VIP")
    return VIP.create(tx, given["id"], _port(given, f"octavia-lb-{given['id']}", subnet, [first, *further]))


def _subnet_for(tx: Transaction, given: Row) -> Row:
    """The one with the VIP's address, or else the first with room. IPv4 goes before IPv6."""
    if not given["vip_network_id"]:
        raise InvalidInput("A load balancer needs one of vip_subnet_id, vip_network_id and vip_port_id.")
    network, address = tx.load("network", given["vip_network_id"]), given["vip_address"]
    for subnet in sorted(subnets_of(tx, network["id"]), key=lambda it: it["ip_version"]):
        if address and ip_address(address) in ip_network(subnet["cidr"]):
            return subnet
        with suppress(NoFreeAddress):
            if not address:
                tx.registry.service_ports.check_room(tx, subnet)
                return subnet
    raise InvalidInput(f"Network {network['id']} has no subnet with {address or 'a free address'}.")


def _adopted(tx: Transaction, given: Row) -> tuple[Row, str | None]:
    """The port, and the group that it had to leave."""
    port = tx.load("port", given["vip_port_id"])
    if port["project_id"] != given["project_id"]:
        raise NotAllowed(f"Port {port['id']} belongs to another project than the load balancer.")
    if port["device_id"] or port["binding:host_id"] or is_service_port(port):
        raise Conflict("PortInUse", f"Port {port['id']} is in use: it has a device or a host.")
    groups = [tx.get(tx.table("security_group"), id) for id in _group_ids(tx, port)]
    # A port gets that group unasked, and in it alone a VIP would be closed to nearly every client.
    if left_group_id := groups[0]["id"] if [each["name"] for each in groups] == ["default"] else None:
        tx.change("port", port["id"], {"security_groups": []})
    is_untrusted = not tx.caller.owns(tx.get(tx.table("network"), port["network_id"]))
    return VIP.adopt(tx, given["id"], port, device_id=f"lb-{given['id']}", untrusted=is_untrusted), left_group_id


def _give_back(tx: Transaction, port: Row, left_group_id: str | None) -> None:
    port = tx.registry.service_ports.give_back(tx, port)
    may_return = left_group_id and tx.find(tx.table("security_group"), id=left_group_id)
    if may_return and port["port_security_enabled"] and not _group_ids(tx, port):
        tx.change("port", port["id"], {"security_groups": [left_group_id]})


def _group_ids(tx: Transaction, port: Row) -> list[str]:
    tx.registry.collections["port"].complete(tx, [shown := dict(port)])
    return list(shown["security_groups"])


def _port(balancer: Row, name: str, subnet: Row, fixed_ips: list[Row]) -> Row:
    own = {"name": name, "project_id": balancer["project_id"], "device_id": f"lb-{balancer['id']}"}
    return own | {"network_id": subnet["network_id"], "fixed_ips": fixed_ips}


def reach_members(tx: Transaction, tree: Tree) -> bool:
    """So that no router is needed between the VIP and the members. Returns whether a port was added."""
    it, wanted = tree.balancer, _members_subnets(tree)
    if len(wanted) > MOST_SUBNETS:
        raise BadRequest(f"A load balancer's members may be on at most {MOST_SUBNETS} subnets.")
    if not (lacking := sorted(wanted - _subnets(*ports_of(tx, it["id"])))):
        return False
    for subnet in (tx.load("subnet", id) for id in lacking):
        for port in ports_of(tx, it["id"]):
            others = (tx.get(tx.table("subnet"), id)["cidr"] for id in _subnets(port))
            if clash := next((cidr for cidr in others if ip_network(cidr).overlaps(ip_network(subnet["cidr"]))), None):
                if VIP.includes(port) or _subnets(port) & wanted:
                    raise InvalidInput(f"The member's subnet {subnet['cidr']} overlaps {clash}, which is in use.")
                tx.delete(tx.table("port"), port)
        name = f"octavia-lb-member-{it['id']}"
        MEMBER_SIDE.create(tx, it["id"], _port(it, name, subnet, [{"subnet_id": subnet["id"]}]))
    return True


def release_unused(tx: Transaction, tree: Tree) -> None:
    """Once no connection is left to a member that has gone."""
    wanted = _members_subnets(tree)
    if unused := [port for port in MEMBER_SIDE.of(tx, tree.balancer["id"]) if not _subnets(port) & wanted]:
        for port in unused:
            tx.delete(tx.table("port"), port)
        tx.registry.scheduler.settle(tx, "loadbalancer", tree.balancer["id"])


def release_all(tx: Transaction, balancer: Row) -> None:
    for port in ports_of(tx, balancer["id"]):
        if balancer["has_borrowed_port"] and port["id"] == balancer["vip_port_id"]:
            _give_back(tx, port, balancer["left_group_id"])
        else:
            tx.delete(tx.table("port"), port)


def on_subnet_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before and after is None and (member := tx.first(members, subnet_id=before["id"])):
        raise Conflict(
            "SubnetInUse", f"Subnet {before['id']} has members of load balancer {member['loadbalancer_id']}."
        )


def _members_subnets(tree: Tree) -> set[str]:
    return {member["subnet_id"] for member in tree.members if member["subnet_id"]}


def _subnets(*ports: Row) -> set[str]:
    return {ip["subnet_id"] for port in ports for ip in port["fixed_ips"]}
