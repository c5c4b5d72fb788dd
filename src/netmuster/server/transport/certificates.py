"""The certificate that the server shows, and the authorities that hosts are to trust."""

import ssl
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from netmuster.model.errors import NetmusterError
from netmuster.model.files import write_private
from netmuster.model.join_token import fingerprint
from netmuster.model.settings import Ssl
from netmuster.server.transport import tls

_RENEW_SECONDS = 30 * 86400


class _Replaceable(ssl.SSLContext):
    """A listener keeps its context for good, and a load into one that is in use breaks the handshakes meanwhile."""

    current: ssl.SSLContext

    def wrap_bio(self, *arguments: Any, **options: Any) -> ssl.SSLObject:
        return self.current.wrap_bio(*arguments, **options)


class Certificates:
    def __init__(
        self,
        settings: Ssl,
        authorities: tls.Authorities,
        names: Collection[str],
        state_dir: Path,
        clock: Callable[[], float],
    ) -> None:
        self._settings, self._names, self._clock = settings, names, clock
        self._generated, self.ca_file = state_dir / "server.pem", state_dir / "ca.pem"
        self._own = _authorities(settings.ca_file) if settings.ca_file else []
        self._version: object = None
        self._refreshing = threading.Lock()
        self.context = _Replaceable(ssl.PROTOCOL_TLS_SERVER)
        self.authorities = authorities
        self.refresh(authorities)

    @property
    def trust(self) -> str:
        return self.trust_under(self.authorities)

    def trust_under(self, authorities: tls.Authorities) -> str:
        """The operator's too, so that a running fleet can change from one to the other."""
        return "".join([*map(tls.certificate_of, authorities.trusted), *self._own])

    def pinned(self, authorities: tls.Authorities) -> str:
        """By a new join token, which is to outlast a rotation that is under way."""
        return self._own[0] if self._settings.cert_file else tls.certificate_of(authorities.trusted[-1])

    def asked_for(self, authorities: tls.Authorities, wanted: Collection[str]) -> str:
        """The CA with one of these fingerprints, or else that of the certificate which is shown."""
        generated = [tls.certificate_of(each) for each in authorities.trusted]
        known = [*self._own, *generated] if self._settings.cert_file else generated
        return next((each for each in known if fingerprint(each) in wanted), known[0])

    def refresh(self, changed: tls.Authorities | None = None) -> None:
        """Renews the generated one each month, or reads the operator's again if it has changed. Open links stay."""
        with self._refreshing:
            if changed and not self._settings.cert_file:
                self._load(changed)  # First, since it is good under the old trust too.
            if changed:
                write_private(self.ca_file, self.trust_under(changed).encode())
                self.authorities = changed
            self._load(self.authorities)

    def _load(self, authorities: tls.Authorities) -> None:
        certificate, key = self._settings.cert_file, self._settings.key_file
        try:
            files = [path.read_bytes() for path in (certificate, key) if path]
            if (version := files or (self._clock() // _RENEW_SECONDS, authorities)) == self._version:
                return
            if certificate is None:
                made = tls.new_server_certificate(authorities.signing, self._names)
                write_private(self._generated, made + authorities.chain().encode())
            serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            serving.load_cert_chain(certificate or self._generated, key, password="")
            _try_handshake(serving, self.trust_under(authorities))
        except OSError as error:
            raise NetmusterError(
                f"Cannot use the certificate {certificate or self._generated} and its key: {error}."
            ) from None
        self.context.current, self._version = serving, version


def _try_handshake(serving: ssl.SSLContext, trust: str) -> None:
    """In memory, with a client that trusts what hosts do."""
    asking = ssl.create_default_context(cadata=trust)
    asking.check_hostname = False
    asking.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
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
