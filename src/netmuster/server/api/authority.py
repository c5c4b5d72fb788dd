"""What the API needs to know of its callers."""

from typing import Protocol

from netmuster.extensions.server.routes import Call
from netmuster.extensions.server.transaction import Caller, Transaction


class Authority(Protocol):
    """Says who holds a token: this server itself, or Keystone."""

    async def prepare(self, token: str, service_token: str = "") -> None: ...

    def identify(self, tx: Transaction, token: str, service_token: str = "") -> Caller:
        """A service that acts for a user sends its own token too."""

    async def vouch_for_owners(self, call: Call, token: str) -> None:
        """Before a write takes its turn: refuses a body that names a project which does not exist."""
