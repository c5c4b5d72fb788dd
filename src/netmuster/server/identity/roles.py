"""The roles that netmuster knows, and which imply which."""

from collections.abc import Iterable

from netmuster.extensions.server.transaction import SERVICE

_RANKS = ("admin", "member", "reader")  # Each implies those after it.
ROLES = (*_RANKS, SERVICE)


def with_implied(names: Iterable[str]) -> frozenset[str]:
    """Any that netmuster does not know is left out."""
    known = set(names).intersection(ROLES)
    strongest = min((_RANKS.index(name) for name in known - {SERVICE}), default=len(_RANKS))
    return frozenset(known.union(_RANKS[strongest:]))


def in_order(roles: Iterable[str]) -> list[str]:
    return sorted(roles, key=ROLES.index)
