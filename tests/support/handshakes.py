"""Real TLS handshakes, in memory."""

import ssl
from contextlib import suppress


def shown(context, trusting, name="localhost"):
    """The serial number that a client sees, having verified the certificate. None if it does not believe it."""
    up, down, asking = ssl.MemoryBIO(), ssl.MemoryBIO(), ssl.create_default_context(cadata=trusting)
    asking.verify_flags |= ssl.VERIFY_X509_STRICT
    client, server = asking.wrap_bio(down, up, server_hostname=name), context.wrap_bio(up, down, server_side=True)
    with suppress(ssl.SSLCertVerificationError):
        for end in (client, server, client):
            with suppress(ssl.SSLWantReadError):
                end.do_handshake()
        return client.getpeercert()["serialNumber"]
    return None
