"""Lays out the map: hosts on a ring, zone by zone, with a line for each pair that has tunnels. No I/O."""

import math
from collections import Counter
from collections.abc import Sequence

from netmuster.console.api import Json

_MOST_HOSTS = 12
_BOX = (190, 104)
_NOUNS = {"network": "DHCP", "router": "router", "pool": "pool", "loadbalancer": "balancer"}


def choose(members: Sequence[Json], placements: Sequence[Json], around: str) -> list[Json]:
    """A larger fleet is drawn in part: one host and its partners in failover, or those that matter most."""
    partners = Counter(
        other
        for each in placements
        for one, other in ((each["host"], each["standby"]), (each["standby"], each["host"]))
        if one == around
    )
    ranked = sorted(
        members, key=lambda it: (it["name"] != around, -partners[it["name"]], it["tone"] != "bad", -it["load"])
    )
    chosen = {host["id"] for host in ranked[:_MOST_HOSTS]}
    return sorted((host for host in members if host["id"] in chosen), key=lambda host: host["availability_zone"])


def draw(hosts: Sequence[Json], placements: Sequence[Json], tunnels: Sequence[Json]) -> Json:
    across, down = (300, 150) if len(hosts) <= 4 else (400, 200) if len(hosts) <= 8 else (520, 300)
    nodes: dict[str, Json] = {}
    for number, host in enumerate(hosts):
        angle = 2 * math.pi * (number + 0.5 * (len(hosts) % 2 == 0)) / len(hosts)
        held = [each for each in placements if each["host_id"] == host["id"]]
        centre = {"x": round(across * math.sin(angle)), "y": round(-down * math.cos(angle))}
        nodes[host["id"]] = host | centre | {"holds": _in_words(held)}
    lines = [{"ends": [nodes[id] for id in each["host_ids"]], "networks": each["networks"]} for each in tunnels]
    heights = [node["y"] for node in nodes.values()] or [0]
    margin_x, margin_y = _BOX[0] // 2 + 20, _BOX[1] // 2 + 20
    view = (
        -across - margin_x,
        min(heights) - margin_y,
        2 * (across + margin_x),
        max(heights) - min(heights) + 2 * margin_y,
    )
    return {"nodes": list(nodes.values()), "lines": lines, "view": view, "box": _BOX}


def _in_words(held: Sequence[Json]) -> list[str]:
    """Up to three lines: each by name if they fit, or else counts."""
    if len(held) <= 3:
        return [f"{_NOUNS.get(it['resource'], it['resource'])} {(it['name'] or it['resource_id'])[:16]}" for it in held]
    counts = Counter(_NOUNS.get(each["resource"], each["resource"]) for each in held)
    return [f"{count} {noun}{'s' if count > 1 and noun != 'DHCP' else ''}" for noun, count in counts.most_common(3)]
