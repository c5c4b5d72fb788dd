"""Checks what the feed derives from tasks against all that the database alone gives."""

import threading

from netmuster.extensions.server.transaction import Task
from netmuster.server.link import feed
from netmuster.server.link.derivation import Derivation
from netmuster.server.link.graph import NOTHING

_LOOK = "look"


class Oracle:
    """It checks each batch of tasks, in the feed's own transaction. Make it before the server starts."""

    def __init__(self, monkeypatch):
        self.stale = set()  # The publishers that have missed a change.
        self.changed = set()  # The kinds of which a task has changed or withdrawn a value.
        self._known = {}
        self._has_looked = threading.Event()
        oracle = self

        class Reviewed(Derivation):
            def of_everything(self):
                super().of_everything()
                oracle._known = dict(self.published)

            def of_tasks(self, tasks, retried):
                super().of_tasks(tasks, retried)
                (afresh := Derivation(self._tx)).of_everything()
                oracle._review(self, afresh)
                if any(task["data_type"] == _LOOK for task in tasks):
                    oracle._has_looked.set()

        monkeypatch.setattr(feed, "Derivation", Reviewed)

    def look(self, cloud):
        """Has the feed read now. A change that was missed may have made no task, and the next one could hide it."""
        self._has_looked.clear()
        cloud.call(cloud.server.database.write(lambda tx: tx.tasks.append(Task("UPDATE", _LOOK, {"id": ""}))))
        assert self._has_looked.wait(30)

    def _review(self, by_tasks, afresh):
        for row, publication in by_tasks.published.items():
            self.changed |= {key[0] for _, key, _ in set(self._known.get(row, NOTHING).items) - set(publication.items)}
        self._known |= by_tasks.published
        for row in self._known.keys() | afresh.published.keys() | afresh.failed.keys():
            if row in afresh.failed or self._known.get(row, NOTHING) != afresh.published.get(row, NOTHING):
                self.stale.add(row[0])
