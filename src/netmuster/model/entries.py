"""What the installed packages declare as entry points."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

_everything = cache(entry_points)  # Each call reads the files of every package, whichever group it asks for.


@cache
def installed(group: str) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in _everything().select(group=group)}
