"""What rules, policies and groups have in common: a name, and sharing."""

from sqlalchemy import ColumnElement, or_

from netmuster.extensions.server import ADMIN, OWNED, Caller, Conflict, Resource, Row, writable
from netmuster.extensions.server.values import Text

COMMON = (*OWNED, writable("name", Text, ""), writable("description", Text, ""), writable("shared", bool, False, ADMIN))


class Part(Resource):
    @property
    def path(self) -> str:
        return f"/fwaas/{self.plural}"

    def visible(self, caller: Caller) -> ColumnElement[bool]:
        return or_(super().visible(caller), self.table.c.shared)


def check_sharing(user: Row, used: Row) -> None:
    """Whoever can see a policy or a group must be able to see what it is made of."""
    if not used["shared"] and (user["shared"] or user["project_id"] != used["project_id"]):
        standing = "is shared" if user["shared"] else "belongs to another project"
        raise Conflict(
            "FirewallSharingConflict", f"{used['id']} must be shared, as {user['id']} uses it and {standing}."
        )
