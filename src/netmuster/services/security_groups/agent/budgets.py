"""The rules that hold each project to its share of the host's table of connections. No I/O."""

import re
from collections.abc import Iterator, Mapping
from hashlib import sha256
from zlib import crc32

from netmuster.extensions import NftChain, NftMap, NftSet, NftTable

CHARGE = "ct status ! confirmed goto charge"  # For the chains that packets enter by.
SPENT = "spent"  # The set of the MACs of open ports that are no longer tracked.

_PAYERS = (("from", "saddr"), ("to", "daddr"), ("open", "saddr"), ("open", "daddr"))  # The first that fits pays.
_IN_A_LIST = 64  # The kernel walks a list for each new connection, so a budget is dealt over many short ones.
# It does not count the entries of TCP connections that have closed. So those go soon, and a rate bounds them.
_CLOSED_SECONDS = 5
_POLICY = f"time_wait: {_CLOSED_SECONDS}, close: {_CLOSED_SECONDS}"
_TIMEOUTS = f"ct timeout brief {{ protocol tcp; l3proto ip; policy = {{ {_POLICY} }}; }}"  # It serves IPv6 too.


def charges(project_id: str, is_open: bool) -> dict[str, str]:
    """By map, a port's verdict.

    What others open to a project has a budget of its own, so that a flood from outside leaves it its way out.
    """
    return {f"{way}-ports": _goto(way, project_id) for way in (("open",) if is_open else ("from", "to"))}


def table(key: str, elements: Mapping[str, Mapping[str, str]], limit: int) -> NftTable:
    """`elements` has the `charges` by map, and then by bridge and MAC. `key` reads those from a packet."""
    payers = {way: elements[f"{way}-ports"] for way, _ in _PAYERS}
    names = {verdict.removeprefix("goto ") for own in payers.values() for verdict in set(own.values())}
    lists = -(-limit // _IN_A_LIST)
    charging = [f"{key} {end} vmap @{way}-ports" for way, end in _PAYERS]
    return NftTable(
        sets={
            # One for all, so that a project's count outlasts its chains for as long as its connections do.
            f"counts-{limit}": NftSet("typeof numgen inc mod 2 . numgen inc mod 2; flags dynamic; size 16777216"),
            SPENT: NftSet("type ether_addr; flags dynamic, timeout; timeout 10m; size 65535"),
            "open-macs": NftSet("type ifname . ether_addr", payers["open"]),
        },
        maps={f"{way}-ports": NftMap("type ifname . ether_addr : verdict", own) for way, own in payers.items()},
        chains={
            **{name: NftChain(list(_budget(name, limit, lists))) for name in names},
            "charge": NftChain(charging),
            # A port that allows everything needs no tracking, so it loses that and no packet.
            "give-up": NftChain(
                [f"{key} {end} @open-macs update @{SPENT} {{ ether {end} }}" for end in ("saddr", "daddr")]
            ),
        },
        counters=[f"{name}-over" for name in names],
        objects=_TIMEOUTS,
    )


def _budget(name: str, limit: int, lists: int) -> Iterator[str]:
    over = f"counter name {name}-over {'goto give-up' if name.startswith('open') else 'drop'}"
    rate = max(limit // _CLOSED_SECONDS, _IN_A_LIST)
    yield f"meta l4proto tcp limit rate over {rate}/second burst {rate} packets {over}"
    own = f"numgen inc mod 1 offset {crc32(name.encode())}"  # nft takes no constant in a key.
    yield f"add @counts-{limit} {{ {own} . numgen inc mod {lists} ct count over {limit // lists} }} {over}"
    yield 'meta l4proto tcp ct timeout set "brief"'


def _goto(way: str, project_id: str) -> str:
    is_plain = re.fullmatch(r"[0-9a-f-]{1,64}", project_id)
    return f"goto {way}-project-{project_id if is_plain else f'x{sha256(project_id.encode()).hexdigest()[:32]}'}"
