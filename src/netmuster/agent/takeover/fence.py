"""The rules with which the kernel obeys a claim by itself, whether or not an agent is running. No I/O."""

import hashlib
from collections.abc import Mapping

from netmuster.agent.linux.frames import CLAIM_TYPE
from netmuster.model.wanted import Network

TABLE = "bridge netmuster-claims"


def address_token(generation: str, network: Network, address: str) -> str:
    """By the wire and not the network's id, which a restored database may never have heard of."""
    parts = generation, network.type, network.physical_network, network.segment, address
    return hashlib.sha256(" ".join(map(str, parts)).encode()).hexdigest()[:32]


def rules(tokens: Mapping[str, set[str]]) -> str | None:
    """`tokens` are by device. A claim is a broadcast, so it is seen on its way to each device of its own network."""
    elements = ", ".join(sorted(f'"{device}" . 0x{token}' for device, own in tokens.items() for token in own))
    if not elements:
        return None
    return f"""
        set tokens {{ typeof oifname . @nh,0,128; elements = {{ {elements} }} }}
        set fenced {{ type ifname; flags dynamic; size 65535; }}
        chain prerouting {{
            type filter hook prerouting priority filter - 20;
            iifname @fenced drop
        }}
        chain forward {{
            type filter hook forward priority filter - 20;
            ether type {CLAIM_TYPE} oifname . @nh,0,128 @tokens add @fenced {{ oifname }}
        }}
        chain postrouting {{
            type filter hook postrouting priority filter - 20;
            oifname @fenced drop
        }}"""
