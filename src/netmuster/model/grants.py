"""What the server gives hosts beforehand, so that they can fail over without it."""

import hashlib

from netmuster.model.wanted import Value


class Grant(Value, frozen=True):
    """Leave to take a port over, should its owner be lost. It has the port's id, and lasts as long as the token."""

    kind = "grant"
    claims: tuple[str, ...]  # The owner's token, and all that the owner claims.


class Heir(Value, frozen=True):
    """The standby of a service port on one of the receiver's networks. No other host may announce that it has it."""

    kind = "heir"
    host_id: str
    mark: str


class Witness(Value, frozen=True):
    """A host that probes one that the receiver stands by for."""

    kind = "witness"
    host_id: str
    of: str


class Standby(Value, frozen=True):
    """A host that stands by for one that the receiver probes. It is in touch with the server, so its grants are new."""

    kind = "standby"


class Panel(Value, frozen=True):
    """A sample of the fleet. The receiver takes nothing over unless it is in the larger half of these and itself."""

    kind = "panel"
    host_ids: tuple[str, ...]


class MemberKey(Value, frozen=True):
    """The public key of a member, with which its messages to other hosts are checked."""

    kind = "member_key"
    public_key: bytes


TYPES = (Grant, Heir, Witness, Standby, Panel, MemberKey)


def mark_of(token: str) -> str:
    """Names a stay to those who must not learn its token."""
    return hashlib.sha256(token.encode()).hexdigest()[:16]
