"""The way of a packet between two ends."""

from collections import Counter
from urllib.parse import urlencode

from netmuster.console import estate, topology
from netmuster.console.api import Json, Refusal
from netmuster.console.visit import View, Visit

_MOST_OFFERED = 500


async def trace(visit: Visit) -> View:
    """It is worked out again at each update, so the page shows a changed rule take effect, or a probe come in."""
    try:
        found = await visit.api.get("trace", **_question(visit)) if visit["from"] and visit["to"] else None
        return await _view(visit, {"trace": found})
    except Refusal as refusal:
        return await _refused(visit, refusal)


async def probe(visit: Visit) -> View | str:
    try:
        begun = await visit.api.send("POST", ("trace",), {"trace": _question(visit)})
    except Refusal as refusal:
        return await _refused(visit, refusal)
    return f"/console/trace?{urlencode(_asked(visit) | ({'probe': begun['live']['id']} if begun['live'] else {}))}"


def _asked(visit: Visit) -> Json:
    asked: Json = {"from": visit["from"], "to": visit["to"], "protocol": visit["protocol"] or "icmp"}
    if asked["protocol"] != "icmp" and (port := visit["port"]):
        asked["port"] = int(port) if port.isdecimal() and len(port) < 10 else port
    return asked


def _question(visit: Visit) -> Json:
    asked = _asked(visit)
    if asked["protocol"] in ("tcp", "udp") and "port" not in asked:
        raise Refusal(400, f"Which {asked['protocol'].upper()} port? Fill in Port, or choose ping.")
    return asked


async def _refused(visit: Visit, refusal: Refusal) -> View:
    """Beside the form, where it can be put right."""
    if refusal.status == 401 or refusal.status >= 500:
        raise refusal
    return await _view(visit, {"error": str(refusal)})


async def _view(visit: Visit, values: Json) -> View:
    asked = values["asked"] = _asked(visit)
    if visit["probe"]:  # Only what the hosts saw. The rest of that reply is the trace as it was then.
        values["probe"] = (await visit.api.if_served("v2.0", "trace", visit["probe"]) or {}).get("live")
    named = await estate.having(visit, "ports", "id", filter(None, (asked["from"], asked["to"])))
    return "trace.html", values | {"ends": await _ends(visit), "named": {each["id"]: each for each in named}}


async def _ends(visit: Visit) -> dict[str, str]:
    """What the two fields offer as one types, each with a hint. They take any other name, id or address too."""
    api, own = visit.api, {"project_id": visit.project_id} if visit["project"] or not visit.viewer.is_admin else {}
    ports = await api.get("ports", fields=("id", "name", "fixed_ips", "device_owner"), limit=_MOST_OFFERED, **own)
    uses = Counter(port["name"] for port in ports)
    ends: dict[str, str] = {}
    for port in sorted(filter(topology.is_a_guest, ports), key=lambda port: port["name"]):
        hint = ", ".join(topology.addresses_of(port))
        ends |= (
            {port["name"]: hint} if port["name"] and uses[port["name"]] == 1 else {port["id"]: f"{port['name']} {hint}"}
        )
    for each in await api.load_balancers(limit=_MOST_OFFERED, **own):
        ends[each["vip_address"]] = f"load balancer {each['name']}"
    for each in await api.get("floatingips", fields="floating_ip_address", limit=_MOST_OFFERED, **own):
        ends[each["floating_ip_address"]] = "floating IP"
    return ends
