"""Gives ports their addresses. Writers take turns, and the key of `ip_allocations` backs that up."""

from collections.abc import Iterator, Sequence
from ipaddress import ip_network
from itertools import chain

from sqlalchemy import bindparam, func, select

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import BadRequest, Conflict, InvalidInput, NotFound
from netmuster.model.wanted import interface_id
from netmuster.server.resources.subnet_rules import holds, is_automatic, pool_ranges, spell
from netmuster.server.store.tables import ip_allocations, subnets

_IN_SUBNET = ip_allocations.c.subnet_id == bindparam("subnet")
_COUNT = select(func.count()).where(_IN_SUBNET, ip_allocations.c.ip_address != bindparam("gateway"))
_TAKEN = select(ip_allocations.c.ip_address).where(_IN_SUBNET)
_RELEASE = ip_allocations.delete().where(ip_allocations.c.port_id == bindparam("port"))
_RECORD = ip_allocations.insert()


class Exhausted(Conflict):
    def __init__(self, network_id: str) -> None:
        super().__init__("IpAddressGenerationFailure", f"No more IP addresses available on network {network_id}.")


def subnets_of(tx: Transaction, network_id: str) -> list[Row]:
    return sorted(tx.find(subnets, network_id=network_id), key=lambda subnet: subnet["position"])


def follows_network(port: Row) -> bool:
    """Whether it has an address on each SLAAC subnet, as a guest would take one. Service ports choose their own."""
    return not port["work_id"]


def assign(tx: Transaction, port: Row, asked: Sequence[Row] | None) -> list[Row]:
    """The port's new `fixed_ips`. With nothing asked, it gets one address of each IP version."""
    available = subnets_of(tx, port["network_id"])
    chosen = list(_one_of_each_version(tx, port, available)) if asked is None else _as_asked(tx, port, asked, available)
    if asked is None or (asked and follows_network(port)):
        lacking = (each for each in available if all(ip["subnet_id"] != each["id"] for ip in chosen))
        chosen += [_claim(tx, port, each, _from_mac(port, each), chosen) for each in lacking if is_automatic(each)]
    return chosen


def after_new_mac(tx: Transaction, port: Row, asked: Sequence[Row]) -> list[Row]:
    """The same request, with the addresses that followed from the old MAC left to be worked out again."""
    automatic = {each["id"] for each in subnets_of(tx, port["network_id"]) if is_automatic(each)}
    return [{"subnet_id": ip["subnet_id"]} if ip.get("subnet_id") in automatic else ip for ip in asked]


def record_allocations(tx: Transaction, before: Row | None, after: Row | None) -> None:
    """Watches ports."""
    if after is None or (before and before["fixed_ips"] == after["fixed_ips"]):
        return
    if before:
        tx.execute(_RELEASE, port=after["id"])
    for ip in after["fixed_ips"]:
        tx.execute(_RECORD, port_id=after["id"], **ip)


def _one_of_each_version(tx: Transaction, port: Row, available: list[Row]) -> Iterator[Row]:
    for version in (4, 6):
        candidates = [each for each in available if each["ip_version"] == version and not is_automatic(each)]
        for subnet in candidates:
            if address := _free_address(tx, subnet, []):
                yield {"subnet_id": subnet["id"], "ip_address": address}
                break
        else:
            if candidates:
                raise Exhausted(port["network_id"])


def _as_asked(tx: Transaction, port: Row, asked: Sequence[Row], available: list[Row]) -> list[Row]:
    requests = [(_subnet_for(tx, port, each, available), each.get("ip_address")) for each in asked]
    chosen: dict[int, Row] = {}
    # Named addresses go first, so that a free choice cannot take one of them.
    for n, (subnet, address) in sorted(enumerate(requests), key=lambda request: request[1][1] is None):
        so_far = list(chosen.values())
        if address is None and is_automatic(subnet):
            address = _from_mac(port, subnet)
        elif address is None:
            kept = (
                ip["ip_address"] for ip in port["fixed_ips"] if ip["subnet_id"] == subnet["id"] and ip not in so_far
            )
            address = next(kept, None) or _free_address(tx, subnet, so_far)
        elif is_automatic(subnet) and follows_network(port) and address != _from_mac(port, subnet):
            raise InvalidInput(
                f"On subnet {subnet['id']} addresses follow from the MAC, so {address} cannot be chosen."
            )
        if address is None:
            raise Exhausted(port["network_id"])
        chosen[n] = _claim(tx, port, subnet, address, so_far)
    return [chosen[n] for n in sorted(chosen)]


def _subnet_for(tx: Transaction, port: Row, asked: Row, available: list[Row]) -> Row:
    subnet_id, address = asked.get("subnet_id"), asked.get("ip_address")
    if subnet_id is None and address is None:
        raise InvalidInput("Each of fixed_ips needs a subnet_id or an ip_address.")
    if subnet_id is not None:
        available = [each for each in available if each["id"] == subnet_id]
        if not available and not tx.find(subnets, id=subnet_id):
            raise NotFound("SubnetNotFound", f"Subnet {subnet_id} could not be found.")
        if not available:
            raise InvalidInput(f"Subnet {subnet_id} is not on network {port['network_id']}.")
    for subnet in available:
        if address is None or holds(ip_network(subnet["cidr"]), address):
            return subnet
    if subnet_id is None:
        raise BadRequest("InvalidIpForNetwork", f"IP address {address} is not valid on any subnet of the network.")
    raise BadRequest("InvalidIpForSubnet", f"IP address {address} is not valid on subnet {subnet_id}.")


def _claim(tx: Transaction, port: Row, subnet: Row, address: str, chosen: list[Row]) -> Row:
    ip = {"subnet_id": subnet["id"], "ip_address": address}
    if ip in chosen:
        raise InvalidInput(f"fixed_ips holds {address} twice.")
    if any(holder["port_id"] != port["id"] for holder in tx.find(ip_allocations, **ip)):
        raise Conflict("IpAddressAlreadyAllocated", f"IP address {address} already allocated in subnet {subnet['id']}")
    return ip


def _from_mac(port: Row, subnet: Row) -> str:
    return str(ip_network(subnet["cidr"])[interface_id(port["mac_address"])])


def _free_address(tx: Transaction, subnet: Row, chosen: list[Row]) -> str | None:
    cidr, pools = ip_network(subnet["cidr"]), pool_ranges(subnet)
    pending = {ip["ip_address"] for ip in chosen}
    # While a subnet only fills, the next address is as far in as there are allocations, and no list need be read.
    (count,) = tx.values(_COUNT, subnet=subnet["id"], gateway=subnet["gateway_ip"] or "")
    if pools and (number := pools[0].start + count) in pools[0]:
        guess = spell(cidr, number)
        if guess not in pending and not tx.find(ip_allocations, subnet_id=subnet["id"], ip_address=guess):
            return guess
    taken = pending.union(tx.values(_TAKEN, subnet=subnet["id"]))
    return next((address for number in chain(*pools) if (address := spell(cidr, number)) not in taken), None)
