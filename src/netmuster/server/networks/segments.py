"""A network's place on the wire: its type, physical network and segment number, and the MTU that these allow."""

import random
from collections.abc import Sequence
from itertools import chain

from sqlalchemy import select

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import Conflict, InvalidInput
from netmuster.model.settings import LAST_VLAN
from netmuster.server.networks import remnants
from netmuster.server.networks.tunnel_setup import current_setup
from netmuster.server.store.tables import networks

TYPE, PHYSICAL_NETWORK, SEGMENT_ID = "provider:network_type", "provider:physical_network", "provider:segmentation_id"
MIN_MTU = 68  # Of IPv4, and of any Ethernet device in Linux.


def claim_segment(tx: Transaction, network_id: str, asked: Row) -> Row:
    """The columns for a new network."""
    type, physical, number = asked.get(TYPE), asked.get(PHYSICAL_NETWORK), asked.get(SEGMENT_ID)
    if type is None and (physical is not None or number is not None):
        raise InvalidInput(f"{TYPE} is required beside the other provider attributes.")
    type = type or "vxlan"
    if (physical is None) == (type in ("flat", "vlan")):
        verdict = "is required" if physical is None else "is not allowed"
        raise InvalidInput(f"{PHYSICAL_NETWORK} {verdict} for a {type} network.")
    if type == "vxlan":
        number = number or _free_vni(tx)
    elif type == "vlan":
        number = number or _free_vlan(tx, str(physical))
        if number > LAST_VLAN:
            raise InvalidInput(f"{SEGMENT_ID} must be within 1 to {LAST_VLAN} for a vlan network.")
    elif number is not None:
        raise InvalidInput(f"{SEGMENT_ID} is not allowed for a {type} network.")

    segment = f"local:{network_id}" if type == "local" else _key(type, number, physical)
    if tx.find(networks, segment=segment):
        raise _in_use(type, number, physical)
    obstacles = remnants.unconfirmed(remnants.on_segment(tx, segment).all)
    remnants.refuse_for(obstacles, _in_use(type, number, physical).type, f"That {type} segment")
    return {TYPE: type, PHYSICAL_NETWORK: physical, SEGMENT_ID: number, "segment": segment}


def checked_mtu(tx: Transaction, type: str, asked: int | None) -> int:
    physical = tx.settings.default.global_physnet_mtu
    most = physical - current_setup(tx).overhead if type == "vxlan" else physical
    if asked and asked > most:
        tunnels = "encrypted tunnels" if any(current_setup(tx).paths) else "tunnels"
        cause = f"global_physnet_mtu is {physical}" + f", and {tunnels} take {physical - most}" * (most < physical)
        raise InvalidInput(f"Requested MTU is too big, maximum is {most}, since {cause}.")
    return asked or most


def check_takes_ports(mtu: int) -> None:
    """As in Neutron, an empty network may have any MTU. No host hears of one until it has a port."""
    if mtu < MIN_MTU:
        raise Conflict("NetworkMTUSubnetConflict", f"Ports and subnets need an MTU of at least {MIN_MTU}, not {mtu}.")


def _key(type: str, number: int | None, physical: str | None) -> str:
    return f"{type}:{number or ''}:{physical or ''}"


def _in_use(type: str, number: int | None, physical: str | None) -> Conflict:
    if type == "flat":
        return Conflict("FlatNetworkInUse", f"Physical network {physical} already has a flat network.")
    if type == "vlan":
        return Conflict("VlanIdInUse", f"Another network has VLAN {number} on physical network {physical}.")
    return Conflict("TunnelIdInUse", f"Another network has the VXLAN segment {number}.")


def _free_vni(tx: Transaction) -> int:
    if number := _free_number(tx, "vxlan", None, tx.settings.ml2_type_vxlan.vni_ranges):
        return number
    raise Conflict("NoNetworkAvailable", "Every VXLAN segment is in use. Widen [ml2_type_vxlan] vni_ranges.")


def _free_vlan(tx: Transaction, physical: str) -> int:
    entries = (text.partition(":") for text in tx.settings.ml2_type_vlan.network_vlan_ranges)
    spans = [span for name, _, span in entries if name == physical and span]
    if spans and (number := _free_number(tx, "vlan", physical, spans)):
        return number
    raise Conflict(
        "NoNetworkAvailable",
        f"[ml2_type_vlan] network_vlan_ranges has no free VLAN on {physical}. Add a range, or give {SEGMENT_ID}.",
    )


def _free_number(tx: Transaction, type: str, physical: str | None, spans: Sequence[str]) -> int | None:
    # At random: after a restore, the lowest free one would be a lost network's, which a host may still serve.
    ranges = [range(first, last + 1) for first, last in (map(int, span.split(":")) for span in spans)]
    guess = random.choice(random.choice(ranges))
    key = _key(type, guess, physical)
    if not tx.find(networks, segment=key) and not remnants.on_segment(tx, key).all:
        return guess
    rivals = select(networks.c[SEGMENT_ID]).where(networks.c[TYPE] == type, networks.c[PHYSICAL_NETWORK] == physical)
    taken = set(tx.values(rivals))
    withheld = None  # Only if there is no other, and then it may be refused.
    for number in (each for each in chain(*ranges) if each not in taken):
        if not (found := remnants.on_segment(tx, _key(type, number, physical)).all):
            return number
        if withheld is None or remnants.are_passing(remnants.unconfirmed(found)):
            withheld = number
    return withheld
