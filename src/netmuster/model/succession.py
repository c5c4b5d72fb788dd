"""The proof that a host's new key comes from the holder of its last one."""

from collections.abc import Sequence
from typing import Annotated, Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec import Meta, Struct

LONGEST_LINEAGE = 64


class Succession(Struct, frozen=True):
    earlier: bytes
    later: bytes
    signatures: tuple[bytes, bytes]  # By each of the two.

    @classmethod
    def between(cls, host_id: str, earlier: Ed25519PrivateKey, later: Ed25519PrivateKey) -> Self:
        old, new = (key.public_key().public_bytes_raw() for key in (earlier, later))
        text = _text(host_id, old, new)
        return cls(old, new, (earlier.sign(text), later.sign(text)))

    def is_sound(self, host_id: str) -> bool:
        try:
            for key, signature in zip((self.earlier, self.later), self.signatures, strict=True):
                Ed25519PublicKey.from_public_bytes(key).verify(signature, _text(host_id, self.earlier, self.later))
        except (InvalidSignature, ValueError):
            return False
        return True


# The oldest first. It reaches back beyond the last step for a database that has been restored.
Lineage = Annotated[tuple[Succession, ...], Meta(max_length=LONGEST_LINEAGE)]


def last_heir(host_id: str, public_key: bytes, lineage: Sequence[Succession]) -> bytes:
    """The key to which the lineage leads from this one, or this one itself."""
    for step in lineage:
        if step.earlier == public_key and step.is_sound(host_id):
            public_key = step.later
    return public_key


def _text(host_id: str, earlier: bytes, later: bytes) -> bytes:
    return b"netmuster succession\0" + host_id.encode() + b"\0" + earlier + later
