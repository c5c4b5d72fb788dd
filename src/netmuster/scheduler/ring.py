"""Chooses the few hosts that each host deals with, from a ring, so that a newcomer changes only its neighbours'."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache

from netmuster.scheduler.verdicts import WITNESSES, MemberState

_NEIGHBOURS = 16  # How far round the ring a watcher may be, which bounds how many one host probes.
_PANEL = 7


def watch_lists(members: Sequence[MemberState]) -> dict[str, list[str]]:
    """By live host, whom it probes. Each member has three watchers, from among the live hosts after it in a ring.

    Two are in other zones, to witness the loss of its whole zone. One is in its own, and so still hears someone then.
    """
    ring = sorted(members, key=lambda each: each.id)
    live = [each for each in ring if each.alive]
    lists: dict[str, list[str]] = {each.id: [] for each in live}
    passed = 0
    for member in ring:
        passed += member.alive
        after = [live[(passed + step) % len(live)] for step in range(min(_NEIGHBOURS, len(live) - member.alive))]
        far, near = ([it.id for it in after if (it.zone == member.zone) is alike] for alike in (False, True))
        for id in [*far[:WITNESSES], *near, *far[WITNESSES:]][: WITNESSES + 1]:
            lists[id].append(member.id)
    return lists


def panels(members: Sequence[MemberState]) -> Mapping[str, list[str]]:
    """By host, the others that stand for the fleet when it asks whether it is in the larger half.

    Those that are down count, as they do for the brake. Each zone has seats in proportion to its size.
    """
    return _panels(tuple(sorted((each.id, each.zone, each.fenced) for each in members)))


@lru_cache(maxsize=1)  # A death changes none of them, and its ruling must be quick.
def _panels(ring: Sequence[tuple[str, str, bool]]) -> Mapping[str, list[str]]:
    sizes = Counter(zone for _, zone, _ in ring)
    # Coarse, so that one host's coming does not change every panel.
    shares = {zone: max(1, round(_NEIGHBOURS * size / len(ring))) for zone, size in sizes.items()}

    def panel(place: int) -> list[str]:
        after = (ring[(place + step) % len(ring)] for step in range(1, min(_NEIGHBOURS + 1, len(ring))))
        seats, ranked = Counter([ring[place][1]]), list[tuple[float, int, str]]()
        for id, zone, _ in (it for it in after if not it[2]):
            ranked.append(((seats[zone] + 0.5) / shares[zone], len(ranked), id))
            seats[zone] += 1
        return sorted(id for _, _, id in sorted(ranked)[:_PANEL])

    return {id: panel(place) for place, (id, _, _) in enumerate(ring)}
