"""Who has which role in which project. The roles are fixed."""

import uuid

from netmuster.extensions.server.routes import Access, Call, Route
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.server.identity import revocation
from netmuster.server.identity.queries import PAGING, flag, listing, matching, one
from netmuster.server.identity.registers import PROJECTS, USERS, keep_an_admin, named
from netmuster.server.identity.roles import ROLES, in_order, with_implied
from netmuster.server.identity.tokens import roles_of
from netmuster.server.store.tables import application_credentials, projects, role_assignments, users

# Those after the first three ask for kinds of assignment that do not exist here, and so match none.
_FILTERS = (
    *("user.id", "scope.project.id", "role.id"),
    *("group.id", "scope.domain.id", "scope.system", "scope.OS-INHERIT:inherited_to"),
)
_FLAGS = ("effective", "include_names", "include_subtree")  # Names are always given, and no project has a subtree.


def role_of(name: str) -> Row:
    return {"id": uuid.uuid5(uuid.NAMESPACE_OID, name).hex, "name": name}


def assignment_routes() -> list[Route]:
    held, admin = "/v3/projects/{project}/users/{user}/roles", Access.ADMIN
    role, own = f"{held}/{{role}}", "/v3/users/{id}/projects"
    return [
        Route("GET", "/v3/role_assignments", _index, admin, "List who has which role", parameters=_FILTERS + _FLAGS),
        Route("GET", own, _projects_of, Access.READER, "List a user's projects", parameters=PROJECTS.filters + PAGING),
        Route("GET", held, _roles_held, admin, "List a user's roles in a project", parameters=("name", *PAGING)),
        *(Route(method, role, _held, admin, "Confirm a role", 204, read_only=True) for method in ("GET", "HEAD")),
        Route("PUT", role, _give, admin, "Give a user a role in a project", 204),
        Route("DELETE", role, _take, admin, "Take a role from a user", 204),
    ]


def _columns(call: Call) -> Row:
    """Those that the path names."""
    columns = {
        "project_id": PROJECTS.load(call.tx, call.path["project"])["id"],
        "user_id": USERS.load(call.tx, call.path["user"])["id"],
    }
    if role_id := call.path.get("role"):
        columns["role"] = one("role", role_id, [name for name in ROLES if role_of(name)["id"] == role_id])
    return columns


def _held(call: Call) -> Row:
    return one("role assignment", call.path["role"], call.tx.find(role_assignments, **_columns(call)))


def _roles_held(call: Call) -> Row:
    roles = (role_of(row["role"]) for row in call.tx.find(role_assignments, **_columns(call)))
    return listing(call, "role", matching(call, roles, ["name"]))


def _index(call: Call) -> Row:
    is_effective = flag(call, "effective")
    held = dict.fromkeys(
        (row["user_id"], row["project_id"], role)
        for row in call.tx.find(role_assignments)
        for role in (in_order(with_implied([row["role"]])) if is_effective else [row["role"]])
    )
    flat = (
        {"user.id": user, "scope.project.id": project, "role.id": role_of(role)["id"], "role": role}
        for user, project, role in held
    )
    found = [
        {
            "role": role_of(each["role"]),
            "user": named(call.tx, users, each["user.id"]),
            "scope": {"project": named(call.tx, projects, each["scope.project.id"])},
        }
        for each in matching(call, flat, _FILTERS)
    ]
    return listing(call, "role_assignment", found)


def _projects_of(call: Call) -> Row:
    user = USERS.load(call.tx, call.path["id"])
    ids = {row["project_id"] for row in call.tx.find(role_assignments, user_id=user["id"])}
    return PROJECTS.listing(call, [call.tx.get(projects, id) for id in sorted(ids)])


def _give(call: Call) -> None:
    if not call.tx.find(role_assignments, **(columns := _columns(call))):
        revocation.give_role(call.tx, columns)


def _take(call: Call) -> None:
    revocation.take_role(call.tx, assignment := _held(call))
    _drop_credentials_without_a_role(call.tx, {key: assignment[key] for key in ("user_id", "project_id")})
    keep_an_admin(call.tx)


def _drop_credentials_without_a_role(tx: Transaction, whose: Row) -> None:
    """Or they would work again on the day that the user got the role back."""
    kept = with_implied(row["role"] for row in tx.find(role_assignments, **whose))
    for credential in tx.find(application_credentials, **whose):
        if not roles_of(credential) <= kept:
            tx.delete(application_credentials, credential)
