"""Gives ports their addresses. Writers take turns, and the key of `ip_allocations` backs that up."""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from ipaddress import ip_network

from netmuster.extensions.server.service_ports import NoFreeAddress, is_service_port
from netmuster.extensions.server.subnets import is_automatic, is_usable, subnets_of
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import BadRequest, Conflict, InvalidInput, NotFound
from netmuster.model.wanted import interface_id
from netmuster.server.networks import remnants
from netmuster.server.networks.occupancy import Occupancy
from netmuster.server.store.tables import subnets

_cidr = lru_cache(1024)(ip_network)


def takes_slaac_addresses(port: Row) -> bool:
    """Whether it has an address on each SLAAC subnet, as a guest would take one. Service ports choose their own."""
    return not is_service_port(port)


def assign(tx: Transaction, port: Row, asked: Sequence[Row] | None) -> list[Row]:
    """The port's new `fixed_ips`. With nothing asked, it gets one address of each IP version."""
    if asked and len(asked) == 1 and asked[0].get("subnet_id") and not takes_slaac_addresses(port):
        available = tx.find(subnets, id=asked[0]["subnet_id"], network_id=port["network_id"])
    else:
        available = subnets_of(tx, port["network_id"])
    chosen = list(_one_of_each_version(tx, port, available)) if asked is None else _as_asked(tx, port, asked, available)
    if asked is None or (asked and takes_slaac_addresses(port)):
        lacking = (each for each in available if all(ip["subnet_id"] != each["id"] for ip in chosen))
        chosen += [_claim(tx, port, each, _from_mac(port, each)) for each in lacking if is_automatic(each)]
    return chosen


def after_new_mac(tx: Transaction, port: Row, asked: Sequence[Row]) -> list[Row]:
    """The same request, with the addresses that followed from the old MAC left to be worked out again."""
    automatic = {each["id"] for each in subnets_of(tx, port["network_id"]) if is_automatic(each)}
    return [{"subnet_id": ip["subnet_id"]} if ip.get("subnet_id") in automatic else ip for ip in asked]


def _one_of_each_version(tx: Transaction, port: Row, available: list[Row]) -> Iterator[Row]:
    for version in (4, 6):
        if candidates := [each for each in available if each["ip_version"] == version and not is_automatic(each)]:
            yield free_address(tx, port, candidates, ())


def _as_asked(tx: Transaction, port: Row, asked: Sequence[Row], available: list[Row]) -> list[Row]:
    requests = [(_subnet_for(tx, port, each, available), each.get("ip_address")) for each in asked]
    chosen: dict[int, Row] = {}
    so_far: set[str] = set()
    # Named addresses go first, so that a free choice cannot take one of them.
    for n, (subnet, address) in sorted(enumerate(requests), key=lambda request: request[1][1] is None):
        if address is None and is_automatic(subnet):
            address = _from_mac(port, subnet)
        elif address is None:
            kept = (ip["ip_address"] for ip in port["fixed_ips"] if ip["subnet_id"] == subnet["id"])
            address = next((each for each in kept if each not in so_far), None)
        elif is_automatic(subnet) and takes_slaac_addresses(port) and address != _from_mac(port, subnet):
            raise InvalidInput(
                f"On subnet {subnet['id']} addresses follow from the MAC, so {address} cannot be chosen."
            )
        if address in so_far:
            raise InvalidInput(f"fixed_ips holds {address} twice.")
        chosen[n] = _claim(tx, port, subnet, address) if address else free_address(tx, port, [subnet], so_far)
        so_far.add(chosen[n]["ip_address"])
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
        if address is None or is_usable(_cidr(subnet["cidr"]), address) or _is_first_and_allowed(port, subnet, address):
            return subnet
    if subnet_id is None:
        raise BadRequest("InvalidIpForNetwork", f"IP address {address} is not valid on any subnet of the network.")
    raise BadRequest("InvalidIpForSubnet", f"IP address {address} is not valid on subnet {subnet_id}.")


def _is_first_and_allowed(port: Row, subnet: Row, address: str) -> bool:
    """The first address of an IPv6 prefix is for its routers, so a port gets it only as the gateway."""
    is_first = subnet["ip_version"] == 6 and address == str(_cidr(subnet["cidr"]).network_address)
    return is_first and address in (subnet["gateway_ip"], *(ip["ip_address"] for ip in port["fixed_ips"]))


def _claim(tx: Transaction, port: Row, subnet: Row, address: str) -> Row:
    occupancy, type = Occupancy.of(tx, subnet), "IpAddressAlreadyAllocated"
    if (holder := occupancy.holder(tx, address)) is None:
        if occupancy.is_a_machine_s(tx, address):
            raise Conflict(type, f"IP address {address} belongs to one of the fleet's own machines.")
        remnants.refuse_for(
            remnants.in_the_way(tx, occupancy.remnants_of(tx, address), port), type, f"IP address {address}"
        )
    elif holder != port["id"]:
        raise Conflict(type, f"IP address {address} already allocated in subnet {subnet['id']}")
    return {"subnet_id": subnet["id"], "ip_address": address}


def _from_mac(port: Row, subnet: Row) -> str:
    return str(_cidr(subnet["cidr"])[interface_id(port["mac_address"])])


def free_address(tx: Transaction, port: Row, candidates: list[Row], chosen: Collection[str]) -> Row:
    """An address that a host may still answer for comes last, unless the port's kind prefers it."""
    obstacles: list[Row] = []

    def untouched(occupancy: Occupancy) -> str | None:
        return occupancy.untouched(tx, chosen)

    def given_up(occupancy: Occupancy) -> str | None:
        for address in occupancy.given_up(tx, chosen):
            if not (in_the_way := remnants.in_the_way(tx, occupancy.remnants_of(tx, address), port)):
                return address
            obstacles.extend(in_the_way)
        return None

    prefers_old = tx.registry.service_ports.kind_of(port).prefers_old_address
    for search in (given_up, untouched) if prefers_old else (untouched, given_up):
        for subnet in candidates:
            if address := search(Occupancy.of(tx, subnet)):
                return {"subnet_id": subnet["id"], "ip_address": address}
    withheld = f" One is no longer in use, but {remnants.UNCONFIRMED}." if obstacles else ""
    refusal = NoFreeAddress(
        "IpAddressGenerationFailure", f"No more IP addresses available on network {port['network_id']}.{withheld}"
    )
    refusal.is_passing = any(each["alive"] for each in obstacles)
    raise refusal
