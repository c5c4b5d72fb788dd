"""The API of a project's topology."""

from netmuster.extensions.server import Access, Call, InvalidInput, NotAllowed, Route, Row
from netmuster.services.auto_allocation.server import topology

_PATH = "/auto-allocated-topology/{project_id}"
_FIELDS = {"id", "project_id", "tenant_id"}


def topology_routes() -> list[Route]:
    return [
        Route(
            "GET",
            _PATH,
            _show,
            Access.MEMBER,
            "Show a project's topology, and make it if need be",
            parameters=("fields",),
            writes=True,
            prepare=_owner,
        ),
        Route("DELETE", _PATH, _delete, Access.MEMBER, "Delete a project's topology", 204),
    ]


def _owner(call: Call) -> Row:
    """As a body that names the project, since Keystone is asked whether such a one exists."""
    return {"project_id": _project_id(call)}


def _show(call: Call) -> Row:
    project_id, fields = call.body["project_id"], set(call.query.get("fields", ())) - {""}
    if unknown := fields - _FIELDS - {"dry-run"}:
        raise InvalidInput(f"A topology has no field named {min(unknown)}.")
    reply = {"project_id": project_id, "tenant_id": project_id}
    if "dry-run" in fields:
        topology.check_requirements(call.tx, project_id)
        reply |= {"id": "dry-run=pass", "dry_run": "pass"}  # `openstack` shows the second.
    else:
        reply["id"] = topology.provide(call.tx, project_id)
        reply = {key: reply[key] for key in sorted(fields or _FIELDS)}
    return {"auto_allocated_topology": reply}


def _delete(call: Call) -> None:
    topology.remove(call.tx, _project_id(call))


def _project_id(call: Call) -> str:
    caller, named = call.tx.caller, call.path["project_id"]
    if named in ("None", caller.project_id):  # The first is what clients send when they are given no project.
        return caller.project_id
    if not caller.is_admin:
        raise NotAllowed("Another project's topology needs the admin role.")
    if len(named) > 255:
        raise InvalidInput("A project's id has at most 255 characters.")
    return named
