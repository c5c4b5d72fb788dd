"""A host's end of the link that says only what the test tells it to, and so never beats."""

from contextlib import contextmanager

from msgspec.structs import replace
from websockets.sync.client import connect

from netmuster.model import link


class RawLink:
    def __init__(self, socket):
        self.socket = socket

    def send(self, message):
        self.socket.send(link.encode(message))

    def receive(self):
        return link.to_host.decode(self.socket.recv(30, decode=False))


@contextmanager
def raw_link(cloud, host, **changes):
    """Says hello as `host`, which is not running, with `changes` to that message."""
    own, key = host.simulated.link, host.identity.key
    with connect(cloud.url.replace("http", "ws") + link.PATH, proxy=None) as socket:
        raw = RawLink(socket)
        signature = key.sign(raw.receive().text_to_sign(host.id))
        public_key = key.public_key().public_bytes_raw()
        hello = link.Hello(
            link.VERSION, host.id, public_key, signature, "raw", own.join_secret, own.consumes, own.latest.facts
        )
        raw.send(replace(hello, **changes))
        yield raw
