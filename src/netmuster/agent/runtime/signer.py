"""The key with which this host signs, and its replacement by a new one."""

import threading
from pathlib import Path

from netmuster.agent.runtime.identity import Identity, save


class Signer:
    """Any thread may call any of its methods."""

    def __init__(self, identity: Identity, path: Path | None = None) -> None:
        self.id = identity.id
        self.newest = identity  # As it is on disk. A hello with it is good, whichever of its line the server knows.
        self._on_record = identity.key
        self._path = path
        self._renewing = threading.Lock()

    def sign(self, text: bytes) -> bytes:
        """With the key that the server has on record, by its last word."""
        return self._on_record.sign(text)

    def successor_of(self, public_key: bytes) -> Identity:
        """Makes one unless there is one. It is on disk before anybody can hear of it."""
        with self._renewing:
            if self.newest.public_key == public_key:
                renewed = self.newest.renewed()
                if self._path:
                    save(self._path, renewed)
                self.newest = renewed
            return self.newest

    def note_record(self, public_key: bytes) -> None:
        if public_key == (newest := self.newest).public_key:
            self._on_record = newest.key
