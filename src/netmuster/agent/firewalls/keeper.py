"""Keeps the passage open while other programs rewrite their rules."""

import time
from collections.abc import Sequence

from netmuster.agent.firewalls import passage
from netmuster.agent.firewalls.rules import Table
from netmuster.agent.firewalls.survey import Outline, has_br_netfilter, legacy_tables
from netmuster.agent.linux import nft_kernel
from netmuster.agent.linux.nft import Tables

# Nothing tells of a change to legacy iptables, or of a rule that is replaced where it stands.
_LEGACY_SECONDS, _AUDIT_SECONDS = 2, 30


class Keeper:
    def __init__(self, own: Tables, may_edit_iptables: bool) -> None:
        self._own = own
        self._may_edit = may_edit_iptables
        self._glance: object = None
        self._followed: object = None
        self._due_at = 0.0
        self.tables: Sequence[Table] = ()  # The other programs', as last read.

    def look(self, uplinks: frozenset[str] = frozenset()) -> None:
        """It starts no process unless a filter of theirs has changed, or is due to be read again."""
        glance = nft_kernel.generation(), legacy_tables(), has_br_netfilter(), uplinks
        is_due = time.monotonic() >= self._due_at
        if glance == self._glance and not is_due:
            return
        outline = Outline.take()
        if (outline, uplinks) != self._followed or is_due:
            self._follow(outline, uplinks)
            self._due_at = time.monotonic() + (_LEGACY_SECONDS if outline.legacy else _AUDIT_SECONDS)
        self._glance, self._followed = glance, (outline, uplinks)

    def _follow(self, outline: Outline, uplinks: frozenset[str]) -> None:
        self.tables = list(outline.read())
        for name, table in passage.own_tables(outline, self.tables, uplinks).items():
            if table or name not in self._own.kept:  # They stay while a firewall that reloads is briefly empty.
                self._own.keep(name, table)
        if not self._may_edit:
            changes = [each.remove for each in passage.present(self.tables)]
        else:
            changes = [each.put_first for each in passage.missing(self.tables)] if outline.sees_bridges else []
        for change in changes:
            change()
        if changes:
            self.tables = list(outline.read())


def remove_exemptions() -> None:
    for each in passage.present(Outline.take().read()):
        each.remove()
