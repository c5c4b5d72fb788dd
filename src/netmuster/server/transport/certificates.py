"""The certificate that the server shows, and the authorities that hosts are to trust."""

import ssl
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from netmuster.model.errors import NetmusterError
from netmuster.model.files import write_private
from netmuster.model.settings import Ssl
from netmuster.server.transport import tls

_RENEW_SECONDS = 30 * 86400


class Certificates:
    def __init__(
        self, settings: Ssl, authority: bytes, names: Collection[str], state_dir: Path, clock: Callable[[], float]
    ) -> None:
        self._settings, self._authority, self._names, self._clock = settings, authority, names, clock
        self._generated = state_dir / "server.pem"
        self._version: object = None
        generated, own = tls.certificate_of(authority), _authorities(settings.ca_file) if settings.ca_file else []
        self.pinned = own[0] if settings.cert_file else generated  # By join tokens.
        self.trust = "".join([generated, *own])  # Both, so that a running fleet can change from one to the other.
        self.ca_file = state_dir / "ca.pem"
        write_private(self.ca_file, self.trust.encode())
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.refresh()

    def refresh(self) -> None:
        """Renews the generated one each month, or reads the operator's again if it has changed. Open links stay."""
        certificate, key = self._settings.cert_file, self._settings.key_file
        try:
            version = [path.read_bytes() for path in (certificate, key) if path] or self._clock() // _RENEW_SECONDS
            if version == self._version:
                return
            if certificate is None:
                write_private(self._generated, tls.new_server_certificate(self._authority, self._names))
            # A failed load would leave the one in use without its key.
            _try_handshake(certificate or self._generated, key, self.trust)
            self.context.load_cert_chain(certificate or self._generated, key, password="")
        except OSError as error:
            raise NetmusterError(
                f"Cannot use the certificate {certificate or self._generated} and its key: {error}."
            ) from None
        self._version = version


def _try_handshake(certificate: Path, key: Path | None, trust: str) -> None:
    """In memory, with a client that trusts what hosts do."""
    serving, asking = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context(cadata=trust)
    asking.check_hostname = False
    asking.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    serving.load_cert_chain(certificate, key, password="")
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client, server = asking.wrap_bio(down, up), serving.wrap_bio(up, down, server_side=True)
    for end in (client, server, client):
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()


def _authorities(path: Path) -> list[str]:
    try:
        return [each.public_bytes(Encoding.PEM).decode() for each in x509.load_pem_x509_certificates(path.read_bytes())]
    except (OSError, ValueError):
        raise NetmusterError(f"[ssl] ca_file: cannot read a PEM certificate from {path}.") from None
