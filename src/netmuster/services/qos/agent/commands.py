"""The tc commands and nftables rules that enforce a policy. No I/O."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from netmuster.extensions import NftChain, NftMap, NftTable
from netmuster.services.qos.model import Limit

HANDLE = "6e6d:"  # Tells our queues from the operator's.

_WHOLE, _HOST, _OTHERS = (f"{HANDLE}{n}" for n in (1, 2, 3))
_OUR_DEVICES = "iifgroup { 0x6e6d01, 0x6e6d02 }"  # The operator's own bridges pass the same hook.
_HOOK = "type filter hook prerouting priority filter"
_BURST_SECONDS = 0.02
_TURN = "quantum 60000"


@dataclass(slots=True)
class Uplink:
    capacity: int
    minimums: dict[str, int]  # By class.
    encrypted: int = 0  # The sum of those whose packets come as the host's own, having been shared out already.


def bucket(device: str, limit: Limit, mtu: int) -> str:
    # A bucket smaller than a frame passes nothing, and the kernel counts its depth in 32 bits of time and of bytes.
    asked = (limit.burst or limit.rate * _BURST_SECONDS) * 125
    burst = int(max(min(asked, limit.rate * 125 * 60, 2**30), 2 * (mtu + 18)))
    queue = min(burst + max(limit.rate * 125 // 20, 16 * mtu), 2**31)
    return f"qdisc replace dev {device} root handle {HANDLE} tbf rate {limit.rate}kbit burst {burst} limit {queue}"


def port_class(number: int) -> str:
    return f"{HANDLE}{0x10 + number:x}"


def share(nic: str, uplink: Uplink, is_new: bool) -> Iterator[str]:
    """Any class may borrow all that the others leave. The host has its own, so that guests cannot delay heartbeats."""
    if is_new:
        yield f"qdisc replace dev {nic} root handle {HANDLE} htb default {_HOST.removeprefix(HANDLE)}"
    # The usual burst is one frame. What has been shared out comes in lumps, and must not queue here a second time.
    burst = int(min(uplink.capacity * _BURST_SECONDS * 125 + 2**16, 2**30))
    options = f"burst {burst} cburst {burst} {_TURN}" if uplink.encrypted else _TURN
    yield f"class replace dev {nic} parent {HANDLE} classid {_WHOLE} htb rate {uplink.capacity}kbit {options}"
    sliver = max(uplink.capacity // 100, 8)
    for name, rate in {_HOST: sliver + uplink.encrypted, _OTHERS: sliver, **uplink.minimums}.items():
        rates = f"rate {min(rate, uplink.capacity)}kbit ceil {uplink.capacity}kbit"
        rates += f" {options if name == _HOST else _TURN}"
        yield f"class replace dev {nic} parent {_WHOLE} classid {name} htb {rates}"


def marking_rules(dscp_marks: Mapping[str, int], classes: Mapping[str, str]) -> NftTable | None:
    """Both are by device. A packet's class survives its encapsulation, and its mark is copied to the outer header."""
    if not (dscp_marks or classes):
        return None
    maps = {
        "classes": NftMap("typeof iifname : meta priority", {f'"{it}"': name for it, name in classes.items()}),
        "marks": NftMap("type ifname : verdict", {f'"{it}"': f"goto dscp-{mark}" for it, mark in dscp_marks.items()}),
    }
    chains = {
        f"dscp-{mark}": NftChain([f"ether type {family} {family} dscp set {mark}" for family in ("ip", "ip6")])
        for mark in set(dscp_marks.values())
    }
    classing = [f"{_OUR_DEVICES} meta priority set {_OTHERS}", "meta priority set iifname map @classes"]
    rules = [*(classing if classes else ()), "iifname vmap @marks"]
    return NftTable(maps=maps, chains={**chains, "marks": NftChain(rules, _HOOK)})
