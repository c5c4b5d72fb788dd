"""Lays out the map: hosts zone by zone, with a line for each pair that has tunnels. No I/O."""

import math
from collections import Counter
from collections.abc import Sequence

from netmuster.console.api import Json
from netmuster.console.wording import brief, told_apart

_MOST_HOSTS = 12
_WIDTH, _HEIGHT, _MARGIN = 196, 116, 14
_LONGEST_NAME = 19
_WIDEST_ARC = 120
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


def draw(hosts: Sequence[Json], placements: Sequence[Json], tunnels: Sequence[Json]) -> dict[str, Json]:
    """A ring for wide screens and a column for narrow ones, so that neither has to shrink its text."""
    names = told_apart((host["name"] for host in hosts), _LONGEST_NAME)
    nodes = [
        host
        | {"label": names[host["name"]], "holds": _in_words([it for it in placements if it["host_id"] == host["id"]])}
        for host in hosts
    ]
    return {"ring": _ring(nodes, tunnels), "column": _column(nodes, tunnels)}


def _ring(hosts: Sequence[Json], tunnels: Sequence[Json]) -> Json:
    across, down = (300, 150) if len(hosts) <= 4 else (400, 220) if len(hosts) <= 8 else (470, 340)
    nodes: dict[str, Json] = {}
    for number, host in enumerate(hosts):
        angle = 2 * math.pi * (number + 0.5 * (len(hosts) % 2 == 0)) / len(hosts)
        nodes[host["id"]] = host | {"x": round(across * math.sin(angle)), "y": round(-down * math.cos(angle))}
    lines = []
    for each in tunnels:
        a, b = (nodes[id] for id in each["host_ids"])
        count_at = {key: round(0.58 * a[key] + 0.42 * b[key]) for key in "xy"}  # Off the middle, where lines cross.
        lines.append(each | count_at | {"ends": (a, b), "path": f"M{a['x']} {a['y']}L{b['x']} {b['y']}"})
    return _framed(list(nodes.values()), lines, 0)


def _column(hosts: Sequence[Json], tunnels: Sequence[Json]) -> Json:
    pitch, edge = _HEIGHT + _MARGIN, _WIDTH // 2
    nodes = {host["id"]: host | {"x": 0, "y": number * pitch} for number, host in enumerate(hosts)}
    lines = []
    for each in tunnels:
        a, b = sorted((nodes[id] for id in each["host_ids"]), key=lambda node: node["y"])
        half = (b["y"] - a["y"]) // 2
        bulge = round(20 + (_WIDEST_ARC - 32) * 2 * half / (pitch * (len(hosts) - 1)))
        path = f"M{edge} {a['y']}A{bulge} {half} 0 0 1 {edge} {b['y']}"
        lines.append(each | {"ends": (a, b), "path": path, "x": edge + bulge, "y": a["y"] + half})
    return _framed(list(nodes.values()), lines, _WIDEST_ARC)


def _framed(nodes: Sequence[Json], lines: Sequence[Json], room_at_the_right: int) -> Json:
    xs, ys = ([node[key] for node in nodes] or [0] for key in "xy")
    view = (
        min(xs) - _WIDTH // 2 - _MARGIN,
        min(ys) - _HEIGHT // 2 - _MARGIN,
        max(xs) - min(xs) + _WIDTH + 2 * _MARGIN + room_at_the_right,
        max(ys) - min(ys) + _HEIGHT + 2 * _MARGIN,
    )
    return {"nodes": nodes, "lines": lines, "view": view, "box": (_WIDTH, _HEIGHT)}


def _in_words(held: Sequence[Json]) -> list[str]:
    """Up to three lines: each by name if they fit, or else counts."""
    nouns = [_NOUNS.get(each["resource"], each["resource"]) for each in held]
    if len(held) <= 3:
        return [
            f"{noun} {brief(it['name'] or it['resource_id'][:8], 15)}" for noun, it in zip(nouns, held, strict=True)
        ]
    counts = [f"{count} {noun}{'s' * (count > 1 and noun != 'DHCP')}" for noun, count in Counter(nouns).most_common()]
    return counts if len(counts) <= 3 else [*counts[:2], ", ".join(counts[2:])]
