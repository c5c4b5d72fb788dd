"""What a host keeps in its state folder: who it is, and which server it has joined."""

import asyncio
import hashlib
import http.client
import logging
import re
import secrets
import ssl
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Self, TypeVar
from urllib.parse import urlencode, urlsplit

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from netmuster.model import link
from netmuster.model.errors import NetmusterError
from netmuster.model.files import write_private
from netmuster.model.join_token import JoinToken, ServerUrls, fingerprint
from netmuster.model.succession import LONGEST_LINEAGE, Lineage, Succession

log = logging.getLogger(__name__)
T = TypeVar("T")
_CERTIFICATE = re.compile(f"{ssl.PEM_HEADER}.*?{ssl.PEM_FOOTER}", re.DOTALL)


class Identity(msgspec.Struct, frozen=True):
    id: link.HostId
    private_key: bytes
    lineage: Lineage = ()

    def __repr__(self) -> str:
        return f"Identity({self.id!r})"  # Never the key, which a traceback would show.

    @classmethod
    def new(cls) -> Self:
        return cls(str(uuid.uuid4()), secrets.token_bytes(32))

    @classmethod
    def kept_in(cls, path: Path) -> Self:
        if not path.exists():
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            save(path, cls.new())
        return load(path, cls)

    @property
    def key(self) -> Ed25519PrivateKey:
        return Ed25519PrivateKey.from_private_bytes(self.private_key)

    @property
    def public_key(self) -> bytes:
        return self.key.public_key().public_bytes_raw()

    def renewed(self) -> Self:
        key = Ed25519PrivateKey.generate()
        lineage = (*self.lineage, Succession.between(self.id, self.key, key))
        return type(self)(self.id, key.private_bytes_raw(), lineage[-LONGEST_LINEAGE:])


class OtherAuthority(NetmusterError):
    """The server does not have the CA that a join token pins."""


class Contact(msgspec.Struct, frozen=True):
    servers: ServerUrls
    ca: str | None  # None where the server is on loopback, and so in the clear.
    others: tuple[str, ...] = ()  # Further servers, as those have told of them.
    used_tokens: tuple[str, ...] = ()  # Hashes of those with which a server has welcomed this host.

    @property
    def urls(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.servers, *self.others)))

    @property
    def fingerprints(self) -> tuple[str, ...]:
        return _fingerprints(self.ca or "")

    def is_answered(self) -> bool:
        """By a server with a certificate that this host believes."""
        for url in (url for url in self.servers if self.ca and url.startswith("https:")):
            with suppress(OSError, http.client.HTTPException):
                return bool(_get(url, link.CA_PATH, tls_context(self.ca)))
        return False

    @classmethod
    async def from_token(cls, token: JoinToken) -> Self:
        """Fetches the CA's certificate, which is believed only if the token's fingerprint matches it."""
        encrypted = [url for url in token.servers if url.startswith("https:")]
        warned = set()
        while encrypted:
            for url in encrypted:
                try:
                    return cls(token.servers, await asyncio.to_thread(_fetch_ca, url, token.ca_fingerprint))
                except (OSError, http.client.HTTPException) as error:
                    if url not in warned:
                        log.warning("Cannot reach %s: %s. Still trying.", url, error)
                    warned.add(url)
            await asyncio.sleep(1)
        return cls(token.servers, None)

    @classmethod
    def from_token_now(cls, token: JoinToken) -> Self:
        """With one try at each address, and with no CA if none answers."""
        for url in (url for url in token.servers if url.startswith("https:")):
            with suppress(OSError, http.client.HTTPException):
                return cls(token.servers, _fetch_ca(url, token.ca_fingerprint))
        return cls(token.servers, None)


async def way_in(contact_file: Path, token: JoinToken | None) -> tuple[Contact, str | None]:
    """Where to link, and the secret to show there. The contact is to be saved only once a server has welcomed the host.

    A unit gives its token at every start, so a token counts only until it has let this host in.
    """
    if token is None:
        return load(contact_file, Contact), None
    known, mark = Contact(token.servers, None), hashlib.sha256(token.secret.encode()).hexdigest()
    with suppress(FileNotFoundError, NetmusterError):  # A token is all that it takes to replace a damaged file.
        known = load(contact_file, Contact)
    if mark in known.used_tokens:
        log.info("This host has joined with that token before. To join again it would need a new one.")
        return known, None
    contact = Contact(token.servers, known.ca, known.others)
    if token.ca_fingerprint not in known.fingerprints:  # Otherwise the server that made it need not be there.
        try:
            contact = await Contact.from_token(token)
        except OtherAuthority:
            # The first release kept no mark of its token, and may have followed a rotation of the CA since.
            if not await asyncio.to_thread(contact.is_answered):
                raise
    return msgspec.structs.replace(contact, used_tokens=(*known.used_tokens, mark)), token.secret


@cache
def tls_context(ca: str | None) -> ssl.SSLContext:
    return ssl.create_default_context(cadata=ca)


@cache
def _fingerprints(ca: str) -> tuple[str, ...]:
    return tuple(map(fingerprint, _CERTIFICATE.findall(ca)))


def save(path: Path, value: object) -> None:
    write_private(path, msgspec.json.encode(value))


def load(path: Path, type: type[T]) -> T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=type)
    except msgspec.DecodeError as error:
        raise NetmusterError(f"{path} is damaged: {error}. Restore it, or delete it and join again.") from None


def _fetch_ca(url: str, expected: str) -> str:
    unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
    pem = _get(url, f"{link.CA_PATH}?{urlencode({'fingerprint': expected})}", unverified)
    try:
        if fingerprint(pem.decode()) == expected:
            # Written out afresh, so that nothing but the certificate that was checked can come to be trusted.
            return ssl.DER_cert_to_PEM_cert(ssl.PEM_cert_to_DER_cert(pem.decode()))
    except ValueError:
        pass
    raise OtherAuthority(
        f"The server at {url} is not the one that made this join token: its CA differs. "
        "If that has been rotated since, make a new token."
    )


def _get(url: str, path: str, context: ssl.SSLContext) -> bytes:
    connection = http.client.HTTPSConnection(urlsplit(url).netloc, timeout=3, context=context)
    try:
        connection.request("GET", path)
        return connection.getresponse().read(16384)
    finally:
        connection.close()
