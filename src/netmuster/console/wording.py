"""How names and states are written and ordered. No I/O."""

import re
from collections import Counter
from collections.abc import Iterable
from os.path import commonprefix

from netmuster.console.api import Json

_TONES = {
    "good": ("ACTIVE", "ONLINE"),
    "bad": ("ERROR", "DEGRADED"),
    "idle": ("OFFLINE", "DOWN", "INACTIVE", "NO_MONITOR"),
}
_NOUNS = {
    "floatingip": "floating IP",
    "loadbalancer": "load balancer",
    "healthmonitor": "health monitor",
    "subnetpool": "subnet pool",
    "vip": "VIP",
    "member": "pool member",
    "rbac_policy": "RBAC policy",
    "l7policy": "L7 policy",
    "l7rule": "L7 rule",
}
_PAGES = {
    "host": "hosts",
    "network": "networks",
    "subnet": "subnets",
    "router": "routers",
    "port": "ports",
    "floatingip": "floatingips",
    "loadbalancer": "loadbalancers",
    "pool": "pools",
    "security_group": "groups",
    "security_group_rule": "rules",
}


def tone_of(status: str) -> str:
    return next((tone for tone, statuses in _TONES.items() if status in statuses), "busy")


def noun(type: str) -> str:
    return _NOUNS.get(type) or type.replace("loadbalancer", "load balancer").replace("_", " ")


def page_for(type: str | None, id: str | None) -> str | None:
    return f"/console/{_PAGES[type]}/{id}" if id and type in _PAGES else None


def label(it: Json) -> str:
    return str(it.get("name") or it.get("floating_ip_address") or it["id"][:8])


def spelled(value: object) -> str:
    """An attribute's value, without JSON's brackets and quotes."""
    if isinstance(value, dict) and value:
        return ", ".join(f"{key}={spelled(each)}" for key, each in value.items())
    if isinstance(value, list) and value:
        return ("; " if isinstance(value[0], dict) else ", ").join(map(spelled, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "none" if value in (None, "", [], {}) else str(value)


def naturally(name: str) -> list[str]:
    """A key by which host9 comes before host10."""
    return [part.zfill(12) if part.isdigit() else part for part in re.split(r"(\d+)", name.casefold())]


def brief(name: str, most: int = 64) -> str:
    """Long names mostly differ at their ends, so the middle goes."""
    return name if len(name) <= most else f"{name[: most - most // 3 - 1]}…{name[-(most // 3) :]}"


def told_apart(names: Iterable[str], most: int) -> dict[str, str]:
    """Short forms, no two alike. Each keeps the place where its name parts from the one that is most like it."""
    ordered = sorted(set(names))
    short: dict[str, str] = {}
    for number, name in enumerate(ordered):
        neighbours = ordered[max(number - 1, 0) : number] + ordered[number + 1 : number + 2]
        parting = max((len(commonprefix([name, other])) for other in neighbours), default=0)  # noqa: RUF071
        short[name] = name if len(name) <= most else _around(name, parting, most)
    uses, seen = Counter(short.values()), Counter[str]()
    for name, text in short.items():
        if uses[text] > 1 and text != name:
            seen[text] += 1
            short[name] = f"{text[: most - 4]}…#{seen.total()}"
    return short


def _around(name: str, place: int, most: int) -> str:
    head = most // 3
    width = most - head - 1
    if place < most - 3:
        return f"{name[: most - 1]}…"
    if place >= len(name) - width:
        return f"{name[:head]}…{name[-width:]}"
    return f"{name[:head]}…{name[place - width + 4 : place + 3]}…"
