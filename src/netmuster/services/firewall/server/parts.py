"""What rules, policies and groups have in common: a name, and sharing."""

from collections.abc import Iterable

from netmuster.extensions.server import (
    ADMIN,
    OWNED,
    Audience,
    Conflict,
    Permissions,
    Resource,
    Row,
    Transaction,
    writable,
)
from netmuster.extensions.server.values import Text

COMMON = (*OWNED, writable("name", Text, ""), writable("description", Text, ""), writable("shared", bool, False, ADMIN))


class Part(Resource):
    permissions = Permissions(see=[Audience.SHARED], use=[Audience.SHARED])

    @property
    def path(self) -> str:
        return f"/fwaas/{self.plural}"


def check_sharing(tx: Transaction, resource: str, user: Row, part: str, used: Iterable[Row]) -> None:
    """Whoever can see a policy or a group must be able to use what it is made of."""
    is_public = tx.may("see", resource, user, "*")
    for each in used:
        if not tx.may("use", part, each, "*" if is_public else user["project_id"]):
            standing = "is shared" if is_public else "belongs to another project"
            raise Conflict(
                "FirewallSharingConflict", f"{each['id']} must be shared, as {user['id']} uses it and {standing}."
            )
