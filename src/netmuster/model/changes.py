"""What differs between two mappings."""

from collections.abc import Mapping
from typing import TypeVar

K = TypeVar("K")
_ABSENT = object()


def changed_keys(before: Mapping[K, object], after: Mapping[K, object]) -> list[K]:
    """The keys that have come, gone or have another value. It is quick where unchanged values are the same objects."""
    if before is after or before == after:
        return []
    changed = [key for key, new in after.items() if (old := before.get(key, _ABSENT)) is not new and old != new]
    if len(before) + sum(key not in before for key in changed) > len(after):
        changed += before.keys() - after.keys()
    return changed
