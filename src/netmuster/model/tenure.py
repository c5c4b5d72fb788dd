"""Who serves a port, and how a successor silences those who served it before.

A host that has lost a port may never hear so, and goes on answering for it. So each stay of a port on a host has a
secret token, which that host's kernel holds. A successor broadcasts the earlier tokens, and a kernel that sees its own
closes the port. The token is dropped once its host confirms that it has let go.

A standby is given the owner's token beforehand, in its grant. So whoever has a later stay holds every earlier token,
and never the reverse, and claims settle any meeting.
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
    has_grant: bool = True  # The standby may take over by itself. One that is only the target of a move may not.

    def handed_to(self, host_id: str | None, new_token: Callable[[], str]) -> "Tenure":
        if host_id == _host_of(self.owner):
            return self
        if self.standby and self.standby.host_id == host_id:
            return Tenure(self.standby, None, (*self.claims, *filter(None, [self.owner])))
        return self._between(host_id, _host_of(self.standby), new_token)

    def backed_by(self, host_id: str | None, new_token: Callable[[], str], has_grant: bool = True) -> "Tenure":
        is_same, has_grant = host_id == _host_of(self.standby), has_grant or host_id is None
        if self.standby and self.has_grant and not (is_same and has_grant):
            return replace(self._between(_host_of(self.owner), host_id, new_token), has_grant=has_grant)
        standby = self.standby if is_same else Stay(host_id, new_token()) if host_id else None
        return replace(self, standby=standby, has_grant=has_grant)

    def renewed(self, new_token: Callable[[], str], rebooted: str | None = None) -> "Tenure":
        """After a restore, or when a host is on another machine. Nobody can confirm for the one that it was on."""
        fresh = self._between(_host_of(self.owner), _host_of(self.standby), new_token)
        ended = fresh.claims[len(self.claims) :]
        ended = tuple(replace(it, host_id=EARLIER_MACHINE) if it.host_id == rebooted else it for it in ended)
        return replace(fresh, claims=self.claims + ended)

    def _between(self, owner_id: str | None, standby_id: str | None, new_token: Callable[[], str]) -> "Tenure":
        """Both stays end together: the standby may have used its grant, and so have claimed the owner's token."""
        owner, standby = (Stay(id, new_token()) if id else None for id in (owner_id, standby_id))
        return Tenure(owner, standby, (*self.claims, *filter(None, (self.owner, self.standby))), self.has_grant)

    def released(self, host_id: str, token: str | None = None) -> "Tenure":
        """With no token, all of that host's: it has been retired."""
        kept = (each for each in self.claims if each.host_id != host_id or token not in (None, each.token))
        return replace(self, claims=tuple(kept))


def _host_of(stay: Stay | None) -> str | None:
    return stay.host_id if stay else None
