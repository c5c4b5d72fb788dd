"""Chooses the few hosts that each host deals with, from a ring, so that a newcomer changes only its neighbours'."""

from collections import Counter
from collections.abc import Sequence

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


def panels(members: Sequence[MemberState]) -> dict[str, list[str]]:
    """By host, the others that stand for the fleet when it asks whether it is in the larger half.

    Those that are down count, as they do for the brake. Zones take turns, so that the loss of one is not that of most.
    """
    ring = sorted(members, key=lambda each: each.id)

    def panel(place: int) -> list[str]:
        after = (ring[(place + step) % len(ring)] for step in range(1, min(_NEIGHBOURS + 1, len(ring))))
        seats, ranked = Counter([ring[place].zone]), list[tuple[int, int, str]]()
        for each in (it for it in after if not it.fenced):
            ranked.append((seats[each.zone], len(ranked), each.id))
            seats[each.zone] += 1
        return sorted(id for _, _, id in sorted(ranked)[:_PANEL])

    return {each.id: panel(place) for place, each in enumerate(ring)}
