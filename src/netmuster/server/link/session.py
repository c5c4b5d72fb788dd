"""The server's end of one host's link: what is still to be sent, and how far the host has got."""

import asyncio
import time
from collections import deque

from msgspec import Raw

from netmuster.model.link import Answer, Delta, Entry, Key, KeyRecord, Refused, Revision, Snapshot, Spread
from netmuster.server.metering import timings


class Session:
    def __init__(
        self, host_id: str, connection: int, consumes: frozenset[str], behind: set["Session"], address: str
    ) -> None:
        self.host_id = host_id
        self.connection = connection
        self.address = address  # That its link comes from.
        self.applied: Revision | None = None
        self.whole_through = 0  # While the host is behind, the last task up to which it lacks nothing.
        self._behind_since: float | None = None
        self._behind = behind  # Its server's, which holds it from each change until it is in sync again.
        self.backlog = self.beats = 0
        self.is_contested = False  # Another machine says that it is this host.
        self.is_newly_fenced = False
        self.beaten_at, self.beat_gap = time.monotonic(), 0.0
        self.is_due = False  # The feed has read the journal since this link was made, so the host may be sent to.
        self.pulse = 0, False  # By its last beat, the minutes that its clock is off, and whether it is stuck.
        self.wake = asyncio.Event()
        self.is_over = False
        self.refusal: Refused | None = None
        self.key_record: KeyRecord | None = None
        self.calls: set[asyncio.Task[None]] = set()  # That are being answered.
        self.answers: deque[Answer | Spread] = deque()  # To be sent.
        self.changed_at = 0.0  # When it was last given something to send.
        self.consumes = consumes
        self._sent: Revision | None = None
        # The latest value for each key, so that a host that reads slowly costs no more than its own state.
        self._pending: dict[Key, bytes | None] = {}

    @property
    def is_in_sync(self) -> bool:
        return not self._pending and self.applied is not None and self.applied == self._sent

    @property
    def behind_for(self) -> float | None:
        since = self._behind_since  # Read once: requests ask from their own threads, while the host may catch up.
        return None if since is None else time.monotonic() - since

    def put(self, key: Key, value: bytes | None) -> None:
        if key[0] in self.consumes:
            self._pending[key], self.changed_at = value, time.monotonic()
            self._behind.add(self)
            self.wake.set()

    def say(self, message: Answer | Spread) -> None:
        self.answers.append(message)
        self.wake.set()

    def has_reached(self, task_id: int) -> bool:
        """For a task that the feed has read. It is also true of a host that no longer could."""
        return self.is_over or self.is_in_sync or (self.applied is not None and self.applied.task_id >= task_id)

    def has_applied(self, revision: Revision) -> None:
        self.applied, self.whole_through = revision, max(self.whole_through, revision.task_id)
        if self.is_in_sync:
            self._behind.discard(self)
        if self._behind_since and revision == self._sent:
            timings.SYNC_LAG.observe(time.monotonic() - self._behind_since)
            self._behind_since = None

    def end(self, refusal: Refused | None = None) -> None:
        self.is_over, self.refusal = True, refusal
        self.wake.set()

    def next_update(self, revision: Revision) -> Snapshot | Delta | None:
        previous, pending = self._sent, self._pending
        if previous is not None and not pending:
            return None
        self._sent, self._behind_since = revision, self._behind_since or time.monotonic()
        self._pending = {}
        put = tuple(Entry(*key, Raw(value)) for key, value in pending.items() if value is not None)
        if previous is None:
            return Snapshot(revision, put)
        return Delta(previous, revision, put, tuple(key for key, value in pending.items() if value is None))
