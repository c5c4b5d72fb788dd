"""A network's place on the wire: its type, physical network and segment number, and the MTU that these allow."""

import random
from itertools import chain

from sqlalchemy import select

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import Conflict, InvalidInput
from netmuster.model.settings import Settings
from netmuster.model.wanted import VXLAN_OVERHEAD
from netmuster.server.store.tables import networks

TYPE, PHYSICAL_NETWORK, SEGMENT_ID = "provider:network_type", "provider:physical_network", "provider:segmentation_id"


def claim_segment(tx: Transaction, network_id: str, asked: Row) -> Row:
    """The columns for a new network."""
    type, physical, number = asked.get(TYPE), asked.get(PHYSICAL_NETWORK), asked.get(SEGMENT_ID)
    if type is None and (physical is not None or number is not None):
        raise InvalidInput(f"{TYPE} is required beside the other provider attributes.")
    type = type or "vxlan"
    if (physical is None) == (type == "flat"):
        verdict = "is required" if physical is None else "is not allowed"
        raise InvalidInput(f"{PHYSICAL_NETWORK} {verdict} for a {type} network.")
    if number is not None and type != "vxlan":
        raise InvalidInput(f"{SEGMENT_ID} is not allowed for a {type} network.")
    if number is None and type == "vxlan":
        number = _free_vni(tx)

    segment = f"local:{network_id}" if type == "local" else f"{type}:{number or ''}:{physical or ''}"
    if tx.find(networks, segment=segment):
        if type == "flat":
            raise Conflict("FlatNetworkInUse", f"Physical network {physical} already has a flat network.")
        raise Conflict("TunnelIdInUse", f"Another network has the VXLAN segment {number}.")
    return {TYPE: type, PHYSICAL_NETWORK: physical, SEGMENT_ID: number, "segment": segment}


def checked_mtu(settings: Settings, type: str, asked: int | None) -> int:
    physical = settings.default.global_physnet_mtu
    most = physical - VXLAN_OVERHEAD if type == "vxlan" else physical
    if asked and asked > most:
        raise InvalidInput(f"Requested MTU is too big, maximum is {most}, since global_physnet_mtu is {physical}.")
    return asked or most


def _free_vni(tx: Transaction) -> int:
    # At random: the lowest free one would soon be a deleted network's, which a host that is out of touch still serves.
    bounds = (map(int, text.split(":")) for text in tx.settings.ml2_type_vxlan.vni_ranges)
    ranges = [range(first, last + 1) for first, last in bounds]
    guess = random.choice(random.choice(ranges))
    if not tx.find(networks, segment=f"vxlan:{guess}:"):
        return guess
    taken = set(tx.execute(select(networks.c[SEGMENT_ID]).where(networks.c[TYPE] == "vxlan")).scalars())
    for number in chain(*ranges):
        if number not in taken:
            return number
    raise Conflict("NoNetworkAvailable", "Every VXLAN segment is in use. Widen [ml2_type_vxlan] vni_ranges.")
