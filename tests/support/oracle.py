"""Checks what the feed derives from tasks against all that the database alone gives."""

from netmuster.server.link import feed
from netmuster.server.link.derivation import Derivation
from netmuster.server.link.graph import NOTHING


class Oracle:
    """It checks each batch, in the feed's own transaction, so no later change hides a miss. Make it before a start."""

    def __init__(self, monkeypatch):
        self.stale = set()  # The publishers that have missed a change.
        self.changed = set()  # The kinds of which a task has changed or withdrawn a value.
        self._known = {}
        oracle = self

        class Reviewed(Derivation):
            def of_everything(self):
                super().of_everything()
                oracle._known = dict(self.published)

            def of_tasks(self, tasks, retried):
                super().of_tasks(tasks, retried)
                (afresh := Derivation(self._tx)).of_everything()
                oracle._review(self, afresh)

        monkeypatch.setattr(feed, "Derivation", Reviewed)

    def _review(self, by_tasks, afresh):
        for row, publication in by_tasks.published.items():
            self.changed |= {key[0] for _, key, _ in set(self._known.get(row, NOTHING).items) - set(publication.items)}
        self._known |= by_tasks.published
        for row in self._known.keys() | afresh.published.keys() | afresh.failed.keys():
            if row in afresh.failed or self._known.get(row, NOTHING) != afresh.published.get(row, NOTHING):
                self.stale.add(row[0])
