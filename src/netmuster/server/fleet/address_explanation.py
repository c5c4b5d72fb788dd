"""What holds an IP address or a MAC, or why nothing does."""

import re
from collections.abc import Iterator
from ipaddress import IPv4Address, IPv6Address, ip_interface, ip_network

from sqlalchemy import Text, cast, select

from netmuster.extensions.server.subnets import is_automatic, is_usable
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.server.fleet.port_explanation import outline, titled
from netmuster.server.networks import machine_addresses, remnants
from netmuster.server.networks.port_security import PAIRS
from netmuster.server.networks.segments import PHYSICAL_NETWORK
from netmuster.server.networks.subnet_rules import pool_ranges
from netmuster.server.store.tables import host_addresses, ip_allocations, networks, nsdb_hosts, ports, subnets

Address = IPv4Address | IPv6Address

_MAC = re.compile(r"[0-9a-f]{2}([:-][0-9a-f]{2}){5}|[0-9a-f]{4}(\.[0-9a-f]{4}){2}")
_PORTS = ports.select().order_by(ports.c.network_id, ports.c.id)
_SUBNETS = select(subnets.c.id, subnets.c.cidr, subnets.c.gateway_ip).order_by(subnets.c.network_id, subnets.c.id)
_HOSTS = select(nsdb_hosts.c.name).join(host_addresses, host_addresses.c.host_id == nsdb_hosts.c.id)


def explain_address(tx: Transaction, text: str) -> Row | None:
    """None if the text is no address."""
    text = text.strip().lower()
    if _MAC.fullmatch(text):
        mac = bytes.fromhex(re.sub(r"[:.-]", "", text)).hex(":")
        holders = [*_with_mac(tx, mac, "mac"), *_paired(tx, "mac_address", mac)]
        return _explanation(mac, _of_holders(holders) or ["No port has this MAC."], holders)
    if (address := _parsed(text)) is None:
        return None
    spelt = str(address)
    allocated = _PORTS.join(ip_allocations).where(ip_allocations.c.ip_address == spelt)
    holders = [_holder(tx, port, "address") for port in tx.rows(allocated)]
    taken = {each["network"]["id"] for each in holders}
    holders += [*_by_link_local(tx, address), *_paired(tx, "ip_address", spelt)]
    unheld = [_unheld(tx, subnet, address) for subnet in _around(tx, address) if subnet["network_id"] not in taken]
    hosts = sorted(tx.values(_HOSTS.where(host_addresses.c.ip_address == spelt)))
    sentences = [*_of_holders(holders), *_of_subnets(unheld, bool(holders))]
    if hosts:
        sentences.append(f"It is on an interface of {f'{len(hosts)} hosts' if hosts[3:] else ', '.join(hosts)}.")
    return _explanation(spelt, sentences, holders) | {"subnets": unheld, "hosts": hosts}


def _explanation(address: str, sentences: list[str], holders: list[Row]) -> Row:
    what = {"id": address, "resource": "address", "name": ""}
    return what | {"summary": " ".join(sentences), "holders": holders, "subnets": [], "hosts": []}


def _parsed(text: str) -> Address | None:
    """As other tools print one, too: in brackets, with a scope or a prefix length, or mapped into IPv6."""
    try:
        address = ip_interface(re.sub(r"^\[(.*)\]$", r"\1", text)).ip
    except ValueError:
        return None
    return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address


def _holder(tx: Transaction, port: Row, held_as: str) -> Row:
    kind = tx.registry.service_ports.kind_of(port)
    return outline(tx, port) | {"held_as": held_as, "note": kind.explain(tx, port) if kind.explain else None}


def _with_mac(tx: Transaction, mac: str, held_as: str) -> list[Row]:
    return [_holder(tx, port, held_as) for port in tx.rows(_PORTS.where(ports.c.mac_address == mac))]


def _by_link_local(tx: Transaction, address: Address) -> list[Row]:
    """A guest makes such an address from its MAC, unless it has been told otherwise."""
    id = address.packed[8:]
    if not address.is_link_local or id[3:5] != b"\xff\xfe":
        return []
    return _with_mac(tx, bytes([id[0] ^ 2, *id[1:3], *id[5:]]).hex(":"), "link-local address")


def _paired(tx: Transaction, key: str, value: str) -> Iterator[Row]:
    """As guests share a virtual address. A pair that allows a whole range does not single this one out."""
    exact = {value, f"{value}/{128 if ':' in value else 32}"}
    for port in tx.rows(_PORTS.where(cast(ports.c[PAIRS], Text).contains(value), ports.c.mac_address != value)):
        if any(pair[key] in exact for pair in port[PAIRS]):
            yield _holder(tx, port, "allowed address pair")


def _around(tx: Transaction, address: Address) -> Iterator[Row]:
    for subnet in tx.rows(_SUBNETS.where(subnets.c.ip_version == address.version)):
        if address in ip_network(subnet["cidr"]) or subnet["gateway_ip"] == str(address):
            yield tx.get(subnets, subnet["id"])


def _unheld(tx: Transaction, subnet: Row, address: Address) -> Row:
    network = tx.get(networks, subnet["network_id"])
    state, text = _state(tx, network, subnet, address)
    where = {key: subnet[key] for key in ("id", "name", "cidr")}
    return where | {"network": {"id": network["id"], "name": network["name"]}, "state": state, "text": text}


def _state(tx: Transaction, network: Row, subnet: Row, address: Address) -> tuple[str, str]:
    spelt = str(address)
    if given_up := remnants.unconfirmed(remnants.on_segment(tx, network["segment"]).of(spelt)):
        host = tx.get(nsdb_hosts, given_up[0]["host_id"])["name"]
        return "held_back", f"it is held back until {host} confirms that it has let go of it, or is retired"
    if network[PHYSICAL_NETWORK] is not None and machine_addresses.is_ours(tx, spelt):
        return "machine", "it belongs to one of the fleet's own machines, so no port can have it"
    if spelt == subnet["gateway_ip"]:
        return "gateway", "it is the gateway, and no port has it"
    if not is_usable(ip_network(subnet["cidr"]), spelt):
        return "unusable", "it is the subnet's own or its broadcast address, so no port can have it"
    if is_automatic(subnet):
        return "free", "it is free, but addresses there follow from the MAC"
    if not any(int(address) in each for each in pool_ranges(subnet)):
        return "free", "it is free, but outside the allocation pools, so only a port that asks for it gets it"
    return "free", "it is free"


def _of_holders(holders: list[Row]) -> list[str]:
    if len(holders) != 1:
        count = len({each["network"]["id"] for each in holders})
        return [f"{len(holders)} ports have it, on {count} network{'s' * (count > 1)}."] if holders else []
    (it,) = holders
    how = "" if it["held_as"] in ("address", "mac") else f", as its {it['held_as']}"
    text = f"On {titled('network', it['network'])}, {titled('port', it)} has it{how}. That is {it['purpose']}."
    return [text, it["note"]] if it["note"] else [text]


def _of_subnets(unheld: list[Row], is_held: bool) -> list[str]:
    if len(unheld) == 1:
        return [f"In subnet {it['cidr']} of {titled('network', it['network'])}, {it['text']}." for it in unheld]
    if unheld:
        return [f"It is in {len(unheld)} subnets where no port has it."]
    return [] if is_held else ["It is in no subnet."]
