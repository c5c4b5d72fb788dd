"""Who serves a port, and how a successor silences those who served it before.

A host that has lost a port may never hear so, and goes on answering for it. So each stay of a port on a host has a
secret token, which that host's kernel holds. A successor broadcasts the earlier tokens, and a kernel that sees its own
closes the port. The token is dropped once its host confirms that it has let go.
"""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

EARLIER_MACHINE = "an earlier machine"  # In place of a host's id.


class Stay(Struct, frozen=True):
    host_id: str
    token: str


class Tenure(Struct, frozen=True, omit_defaults=True):
    owner: Stay | None = None
    standby: Stay | None = None  # Its token is in place beforehand, so that taking over changes no rules.
    claims: tuple[Stay, ...] = ()

    def handed_to(self, host_id: str | None, new_token: Callable[[], str]) -> "Tenure":
        if host_id == (self.owner.host_id if self.owner else None):
            return self
        claims = (*self.claims, self.owner) if self.owner else self.claims
        if self.standby and self.standby.host_id == host_id:
            return Tenure(self.standby, None, claims)
        return Tenure(Stay(host_id, new_token()) if host_id else None, self.standby, claims)

    def backed_by(self, host_id: str | None, new_token: Callable[[], str]) -> "Tenure":
        if host_id == (self.standby.host_id if self.standby else None):
            return self
        return replace(self, standby=Stay(host_id, new_token()) if host_id else None)

    def renewed(self, new_token: Callable[[], str]) -> "Tenure":
        """The owner claims the port from a machine that had its identity. Nobody can confirm for that one."""
        if self.owner is None:
            return self
        claims = (*self.claims, Stay(EARLIER_MACHINE, self.owner.token))
        return replace(self, owner=Stay(self.owner.host_id, new_token()), claims=claims)

    def restored(self, new_token: Callable[[], str]) -> "Tenure":
        """From a backup, since which its tokens may have been claimed. The owner's is, until it confirms."""
        owner, standby = (stay and Stay(stay.host_id, new_token()) for stay in (self.owner, self.standby))
        return Tenure(owner, standby, (*self.claims, self.owner) if self.owner else self.claims)

    def released(self, host_id: str, token: str | None = None) -> "Tenure":
        """With no token, all of that host's: it has been retired."""
        kept = (each for each in self.claims if each.host_id != host_id or token not in (None, each.token))
        return replace(self, claims=tuple(kept))
