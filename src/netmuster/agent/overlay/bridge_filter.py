"""The rules that every bridge of ours obeys: no guest reaches the host or a VLAN."""

from netmuster.agent.linux.frames import CLAIM_TYPE
from netmuster.agent.linux.leaves import TRUNKS
from netmuster.extensions.agent.nft import NftChain, NftSet, NftTable
from netmuster.model.names import OPEN, SEALED

TABLE = "bridge netmuster"


def table(uplinks: frozenset[str]) -> NftTable:
    rules = {
        "input": [f"iifgroup {SEALED} drop", "iifname @uplinks drop"],
        "forward": [
            # The fence has seen it by now, and has let it down only those trunks that lead to its token.
            f"ether type {CLAIM_TYPE} iifgroup {SEALED} oifname != {TRUNKS} drop",
            f"ether type {CLAIM_TYPE} oifgroup {SEALED} oifname != {TRUNKS} drop",
            # A hypervisor may put a tap on our bridge. It gets its group only once its rules are in.
            f"iifgroup {SEALED} oifgroup {SEALED} accept",
            f"iifgroup {SEALED} oifname != @uplinks drop",
            f"iifgroup != {SEALED} iifname != @uplinks oifgroup {SEALED} drop",
            f"iifgroup != {SEALED} iifname @uplinks oifgroup != {SEALED} drop",
            f"iifgroup != {SEALED} oifname @uplinks drop",
        ],
        # A flat network shares its wire with VLANs, so its ports may neither send nor see tagged frames.
        "prerouting": [f"iifgroup {OPEN} ether type {{ 8021q, 8021ad }} drop", "iifname @uplinks vlan id != 0 drop"],
        "postrouting": ["oifname @uplinks ether type { 8021q, 8021ad } drop", f"oifgroup {OPEN} vlan id != 0 drop"],
    }
    chains = {hook: NftChain(it, f"type filter hook {hook} priority filter - 10") for hook, it in rules.items()}
    return NftTable({"uplinks": NftSet("type ifname", [f'"{name}"' for name in uplinks])}, chains=chains)
