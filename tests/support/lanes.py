"""Orders the tests so that those which mostly wait run beside those which mostly compute, from the first minute on."""

from pathlib import Path

_TESTS = Path(__file__).parents[1]
_WAITING = "upgrade", "docs", "lab"  # Folders, with those of the longest tests first.


def in_lanes(items, workers):
    """Half of the workers begin with the waiting tests. One that has finished takes from the end of another's run."""
    if workers < 2:
        return items
    waiting = [item for folder in _WAITING for item in items if item.path.is_relative_to(_TESTS / folder)]
    taken, lanes = set(waiting), workers // 2
    rest, ordered = [item for item in items if item not in taken], []
    for lane in range(lanes):
        own = waiting[lane * len(waiting) // lanes : (lane + 1) * len(waiting) // lanes]
        room = max((len(items) - len(ordered)) // (workers - lane) - len(own), 0)
        ordered += own + rest[:room]
        del rest[:room]
    return ordered + rest
