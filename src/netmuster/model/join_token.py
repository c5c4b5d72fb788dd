"""The one string that a new host needs: where the server is, how to recognise it, and a secret."""

import base64
import hashlib
import ssl
from typing import Annotated, Self

import msgspec

from netmuster.model.errors import NetmusterError

_PREFIX = "nmj1."
NEW_KEY_PREFIX = "newkey."  # Of the secret that lets a host whose key was revoked come back with another.

ServerUrls = Annotated[tuple[Annotated[str, msgspec.Meta(pattern="^https?://")], ...], msgspec.Meta(min_length=1)]


class JoinToken(msgspec.Struct, frozen=True, array_like=True):
    servers: ServerUrls
    ca_fingerprint: str
    secret: str

    def __str__(self) -> str:
        return _PREFIX + base64.urlsafe_b64encode(msgspec.msgpack.encode(self)).decode().rstrip("=")

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            return msgspec.msgpack.decode(base64.urlsafe_b64decode(text.strip().removeprefix(_PREFIX) + "=="), type=cls)
        except ValueError:
            raise NetmusterError(
                "That is not a whole join token. Copy the line that `netmuster token create` prints."
            ) from None


def is_for_a_new_key(secret: str | None) -> bool:
    return secret is not None and secret.startswith(NEW_KEY_PREFIX)


def fingerprint(certificate_pem: str) -> str:
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate_pem)).hexdigest()
