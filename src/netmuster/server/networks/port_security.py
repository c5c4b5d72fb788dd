"""What a guest's port may send from: its own MAC and addresses, and any allowed address pairs.

A router's or a pool's port is held to the same if it is `untrusted`: put there by someone who does not own the network.
"""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from netmuster.extensions.server.attributes import writable
from netmuster.extensions.server.publishing import Item, port_topic
from netmuster.extensions.server.service_ports import is_service_port
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.extensions.server.values import NULL_IS_EMPTY, AddressOrCidr, Body, MacAddress, check_unique
from netmuster.model.confinement import Confinement
from netmuster.model.errors import Conflict, NotAllowed

ENABLED, PAIRS = "port_security_enabled", "allowed_address_pairs"


class AddressPair(Body):
    ip_address: AddressOrCidr
    mac_address: MacAddress | None = None


ATTRIBUTES = (
    writable(ENABLED, bool),
    writable(PAIRS, Annotated[list[AddressPair], Field(max_length=64), NULL_IS_EMPTY], []),
)


def checked(tx: Transaction, network: Row, port: Row, given: Row) -> Row:
    """The columns for a new port, or for one with these changes."""
    is_untrusted = port.get("untrusted", is_service_port(port) and not tx.caller.owns(network))
    usual = port.get(ENABLED, network[ENABLED] and (is_untrusted or not is_service_port(port)))
    enabled, pairs = given.get(ENABLED, usual), given.get(PAIRS, port.get(PAIRS)) or []
    if ((usual and not enabled) or given.get(PAIRS)) and not tx.caller.owns(network):
        raise NotAllowed("Only the network's own project may let a port send from other addresses.")
    if is_service_port(port) and not is_untrusted and enabled and not usual:
        raise Conflict("ServicePortInUse", f"{ENABLED} cannot be turned on for a port of the network's own services.")
    if pairs and not enabled:
        raise Conflict("AddressPairAndPortSecurityRequired", f"{PAIRS} needs {ENABLED}. Without it, all are allowed.")
    pairs = [
        {"ip_address": it["ip_address"], "mac_address": it.get("mac_address") or port["mac_address"]} for it in pairs
    ]
    check_unique(PAIRS, pairs)
    return {ENABLED: enabled, PAIRS: pairs, "untrusted": is_untrusted}


def sources(port: Row) -> dict[str, tuple[str, ...]] | None:
    if is_service_port(port) or not port[ENABLED]:
        return None
    allowed = {port["mac_address"]: tuple(ip["ip_address"] for ip in port["fixed_ips"])}
    for pair in port[PAIRS]:
        allowed[pair["mac_address"]] = (*allowed.get(pair["mac_address"], ()), pair["ip_address"])
    return allowed


def confinement(port: Row) -> Iterator[Item]:
    if port["untrusted"]:
        own = (each["ip_address"] for each in (*port["fixed_ips"], *port[PAIRS]))
        yield Item(port_topic(port["id"]), Confinement(port["id"], tuple(own) if port[ENABLED] else None))
