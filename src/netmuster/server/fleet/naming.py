"""Keeps a message short that names many things."""

from collections.abc import Sequence

MOST_NAMED = 5


def some_of(names: Sequence[str], most: int = MOST_NAMED) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)
