"""Both products' samples as ratios: a table, JSON and a chart."""

import math
import re
from statistics import median
from typing import NamedTuple

from bench.figures import number, verdict


class Measure(NamedTuple):
    what: str
    unit: str
    target: int | None  # How many times less than the peer netmuster should need.
    limit: float | None = None  # The most that it should need, whatever the peer does.


MEASURES = {
    "list_1000": Measure("List 1,000 agents", "ms", 20, 25),
    "list_5000": Measure("List 5,000 agents", "ms", 20),
    "create_network": Measure("Create a network", "ms", 10),
    "create_router": Measure("Create a router", "ms", 10),
    "schedule_network": Measure("Schedule a network", "ms", 10),
    "schedule_router": Measure("Schedule a router", "ms", 10),
    "heartbeat": Measure("Server CPU per heartbeat", "ms", 100, 0.1),
    "keep_alive": Measure("Server CPU to keep 3,000 agents alive", "cores", 10),
    "server_memory": Measure("Server memory, 5,000 agents", "MiB", 4),
    "first_ping": Measure("Router interface added, to first ping", "ms", 20, 150),
    "many_routers": Measure("50 routers ACTIVE", "s", 50, 2),
    "host_memory": Measure("One host's agents, 50 routers", "MiB", 10, 100),
    "failover": Measure("Power-off to traffic back", "s", None, 1),
    "keepalived": Measure("Power-off, with keepalived as the peer", "s", 5, 1),
}
_LEFT, _DECADE, _ROW, _TOP = 260, 130, 26, 58


def compare(theirs, ours):
    return [
        {
            "measure": what,
            "unit": unit,
            "peer": theirs[key],
            "netmuster": ours[key],
            "ratio": median(theirs[key]) / median(ours[key]),
            "target": target,
            "limit": limit,
        }
        for key, (what, unit, target, limit) in MEASURES.items()
        if key in ours
    ]


def table(rows):
    yield f"{'':40}{'Neutron':36}{'netmuster':36}{'Ratio':>6}  Target"
    for row in rows:
        ratio, target, limit = row["ratio"], row["target"], row["limit"]
        verdicts = [verdict(f"{target} times", ratio >= target)] if target else []
        verdicts += [verdict(f"{limit} {row['unit']}", median(row["netmuster"]) <= limit)] if limit else []
        peer, own = (f"{_typical(row, side)} ({_spread(row[side])})" for side in ("peer", "netmuster"))
        yield f"{row['measure']:40}{peer:36}{own:36}{ratio:6.1f}  {', '.join(verdicts)}"


def chart(rows):
    """SVG: a bar for each ratio, on a logarithmic scale."""
    bottom = _TOP + _ROW * len(rows)
    marks = ['<text x="16" y="26" font-size="15" font-weight="bold">Times less time, CPU or memory than Neutron</text>']
    for power in range(4):
        x = _LEFT + _DECADE * power
        marks.append(f'<path d="M{x} {_TOP - 6}V{bottom}" stroke="#d0d7de"/>')
        marks.append(f'<text x="{x}" y="{_TOP - 11}" text-anchor="middle" fill="#57606a">{10**power:,}</text>')
    for n, row in enumerate(rows):
        y, width = _TOP + _ROW * n, max(round(_DECADE * math.log10(row["ratio"])), 1)
        figures = f"{_typical(row, 'netmuster')} against {_typical(row, 'peer')}"
        marks += [
            f'<text x="{_LEFT - 10}" y="{y + 14}" text-anchor="end">{row["measure"]}</text>',
            f'<rect x="{_LEFT}" y="{y}" width="{width}" height="19" rx="2" fill="#1f6feb"/>',
            f'<text x="{_LEFT + width + 6}" y="{y + 14}" font-weight="bold">{number(row["ratio"])}&#215;</text>',
            f'<text x="{_LEFT + 3 * _DECADE + 16}" y="{y + 14}" fill="#57606a">{figures}</text>',
        ]
    size = f'width="890" height="{bottom + 12}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="#1f2328">'
    return "\n".join([head, f'<rect {size} rx="6" fill="#fff"/>', *marks, "</svg>\n"])


def _typical(row, side):
    return re.sub(r"^1 cores$", "1 core", f"{number(median(row[side]))} {row['unit']}")


def _spread(samples):
    return f"{number(min(samples))} to {number(max(samples))}, n={len(samples)}" if samples[1:] else "n=1"
