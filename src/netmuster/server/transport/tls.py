"""The server's own certificate authority. Join tokens pin it, so the server's certificate is free to change."""

import ipaddress
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key
from cryptography.x509.oid import ExtendedKeyUsageOID

_Key = ec.EllipticCurvePrivateKey
_CA_NAME = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "netmuster CA")])
_BACKDATED = timedelta(days=1)  # A host whose clock is behind must still be able to join.
_SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, True, False, False)


@dataclass(frozen=True, slots=True)
class Authorities:
    signing: bytes = field(repr=False)
    next: bytes | None = field(default=None, repr=False)  # Trusted already, and soon to sign.
    bridges: tuple[str, ...] = ()  # From former ones.

    @property
    def trusted(self) -> list[bytes]:
        return [self.signing, self.next] if self.next else [self.signing]

    def chain(self) -> str:
        """What follows a server's certificate, so that whoever knows any one of them believes it."""
        # To the next one and back again, since OpenSSL follows one line of issuers and never tries another.
        detour = [bridge(self.next, self.signing), bridge(self.signing, self.next)] if self.next else []
        return "".join([*detour, *self.bridges])


def new_authority() -> bytes:
    """A key and its certificate, as PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    return _pem(key, _authority_draft(key), signer=key)


def bridge(known: bytes, other: bytes) -> str:
    """A certificate in which one authority vouches for another. They share a name, so it adds to no path's length."""
    signer = _key_of(known)
    issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    draft = _authority_draft(_key_of(other)).add_extension(issuer, critical=False)
    return draft.sign(signer, hashes.SHA256()).public_bytes(Encoding.PEM).decode()


def certificate_of(authority: bytes) -> str:
    return x509.load_pem_x509_certificate(authority).public_bytes(Encoding.PEM).decode()


def issued_at(certificate: bytes) -> float:
    return (x509.load_pem_x509_certificate(certificate).not_valid_before_utc + _BACKDATED).timestamp()


def new_server_certificate(authority: bytes, hosts: Iterable[str]) -> bytes:
    """A key and its certificate, as PEM."""
    signer = _key_of(authority)
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "netmuster server")])
    draft = _draft(name, key, timedelta(days=825))
    for extension in (
        x509.SubjectAlternativeName([_alternative_name(host) for host in sorted(hosts)]),
        x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
    ):
        draft = draft.add_extension(extension, critical=False)
    return _pem(key, draft, signer)


def _key_of(authority: bytes) -> _Key:
    key = load_pem_private_key(authority, password=None)
    assert isinstance(key, _Key)
    return key


def _authority_draft(key: _Key) -> x509.CertificateBuilder:
    draft = _draft(_CA_NAME, key, timedelta(days=30 * 365))
    draft = draft.add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
    return draft.add_extension(_SIGNS_CERTIFICATES, critical=True)


def _draft(subject: x509.Name, key: _Key, life: timedelta) -> x509.CertificateBuilder:
    start = datetime.now(UTC) - _BACKDATED
    draft = x509.CertificateBuilder(_CA_NAME, subject, key.public_key(), x509.random_serial_number())
    draft = draft.not_valid_before(start).not_valid_after(start + life)
    return draft.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())


def _pem(key: _Key, draft: x509.CertificateBuilder, signer: _Key) -> bytes:
    certificate = draft.sign(signer, hashes.SHA256())
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()) + certificate.public_bytes(Encoding.PEM)
