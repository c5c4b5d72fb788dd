"""What hosts say to each other of a failover. No I/O.

Each is signed, and none does anything when it is replayed. A testimony counts only for the nonce of a question that
was just asked. A notice counts only for a standby's present stay, which ends when the server hears of it.
"""

from collections.abc import Callable, Mapping

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from msgspec import DecodeError, Struct, msgpack

MARKS_PER_NOTICE = 60  # So that it fits the smallest MTU.

_PURPOSE = b"netmuster peers\0"  # The same key signs the server's challenges.
_SIGNATURE_BYTES = 64


class _Message(Struct, frozen=True, array_like=True, tag=str.lower):
    sender: str


class Question(_Message, frozen=True):
    """From a standby to a witness: have you lost this host too?"""

    about: str
    nonce: bytes


class Testimony(_Message, frozen=True):
    """Yes. There is no other answer."""

    about: str
    nonce: bytes


class Notice(_Message, frozen=True):
    """From a standby to its peers: I serve these ports now."""

    marks: tuple[str, ...]


Message = Question | Testimony | Notice
_DECODER: msgpack.Decoder[Message] = msgpack.Decoder(Message)


def seal(message: Message, sign: Callable[[bytes], bytes]) -> bytes:
    body = msgpack.encode(message)
    return sign(_PURPOSE + body) + body


def unseal(datagram: bytes, keys: Mapping[str, bytes], matters: Callable[[Message], bool]) -> Message | None:
    """None unless it matters and its sender has signed it. `keys` are by host."""
    signature, body = datagram[:_SIGNATURE_BYTES], datagram[_SIGNATURE_BYTES:]
    try:
        message = _DECODER.decode(body)
        if message.sender not in keys or not matters(message):  # First, as it is far cheaper.
            return None
        Ed25519PublicKey.from_public_bytes(keys[message.sender]).verify(signature, _PURPOSE + body)
    except (DecodeError, InvalidSignature, RecursionError, ValueError):
        return None
    return message
