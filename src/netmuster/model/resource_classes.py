"""Placement's names for bandwidth. What hosts offer and what ports ask for must be spelled alike."""

import re

BANDWIDTH = {"egress": "NET_BW_EGR_KILOBIT_PER_SEC", "ingress": "NET_BW_IGR_KILOBIT_PER_SEC"}
VNIC_TRAIT = "CUSTOM_VNIC_TYPE_NORMAL"


def network_trait(physical_network: str | None) -> str:
    if physical_network is None:
        return "CUSTOM_NETWORK_TUNNEL_PROVIDER"
    return "CUSTOM_PHYSNET_" + re.sub(r"[^0-9A-Za-z]+", "_", physical_network).upper()
