"""Alive, in sync and healthy are three separate facts of a host. This puts the cause of each into words."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from netmuster.extensions.server.transaction import Row

CLOSED_LINK = "its agent closed the link"
_MOST_FAILURES = 20


def sync_obstacle(host: Row, backlog: int) -> str:
    if not host["alive"]:
        return "it is not alive"
    if host["pulse"].get("is_stuck"):
        return "its agent is stuck, and has finished nothing for over 10 s"
    return (
        f"it is syncing, with {backlog} things left to build"
        if backlog
        else "it has yet to report on the latest change"
    )


def problems(host: Row) -> Iterator[str]:
    address, verdict = host["ip_address"], host["verdict"]
    yield from address_problems(host, address)
    if address and verdict.get("failure"):
        yield f"Its work is moved away, as {verdict['failure']}."
    if address and verdict.get("degradation"):
        yield f"It gets no new work, as {verdict['degradation']}."
    yield from agent_problems(host)
    yield from uplink_problems(host)  # After those, which may give the cause.
    failures = [each["text"] for each in host["condition"].get("failures", ())]
    yield from failures[:_MOST_FAILURES]
    if len(failures) > _MOST_FAILURES:
        yield f"... and {len(failures) - _MOST_FAILURES} more."


def address_problems(host: Row, address: str | None) -> Iterator[str]:
    if address and address.startswith("127."):
        yield f"Its tunnel address {address} is loopback, which no peer can reach."
    elif address and not any(address in interface["ip_addresses"] for interface in host["interfaces"]):
        yield f"Its tunnel address {address} is on none of its interfaces."


def agent_problems(host: Row) -> Iterator[str]:
    if host["pulse"].get("is_stuck"):
        yield "Its agent is stuck."
    yield from host["problems"]


def uplink_problems(host: Row) -> Iterator[str]:
    for physical_network in host["condition"].get("dead_uplinks", ()):
        yield f"It has no carrier on the physical network {physical_network}. Check the cable, and the bridge's NIC."


def warnings(host: Row, names: Mapping[str, str]) -> Iterator[str]:
    if host["simulated"] and host["verdict"].get("is_unreachable") and not host["verdict"].get("failure"):
        yield "It is simulated, so it gets no work in a fleet that has real members."
    if skew := host["pulse"].get("skew"):
        yield f"Its clock is about {abs(skew)} min {'ahead of' if skew > 0 else 'behind'} the server's."
    probes = host["hearing"] if host["alive"] else {}
    for key, words in (
        ("never_heard", "It has had no answer to its pings from {}, and so could not tell if that failed."),
        ("narrow", "Its pings of the full MTU do not get through to {}."),
    ):
        if peers := sorted(names[id] for id in probes.get(key, ()) if id in names):
            yield words.format(", ".join(peers))


class Progress(NamedTuple):
    applied: int | None = None  # The last task that the host has applied.
    is_in_sync: bool = False
    backlog: int = 0
    behind_for: float | None = None  # Seconds since it was sent what it has yet to apply, if this server knows.
    whole_through: int = 0  # While it is behind, the last task up to which it lacks nothing.
