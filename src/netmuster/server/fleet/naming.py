"""Keeps a message short that names many things."""

from collections.abc import Sequence

MOST_NAMED = 5


def some_of(names: Sequence[str]) -> str:
    return ", ".join(names[:MOST_NAMED]) + f" and {len(names) - MOST_NAMED} more" * (len(names) > MOST_NAMED)
