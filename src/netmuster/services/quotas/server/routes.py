"""The routes under /quotas. A project reads its own; all else is for administrators."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from netmuster.extensions.server import Access, BadRequest, Call, InvalidInput, NotAllowed, Route, Row, Transaction
from netmuster.extensions.server.values import NOT_BOOLEAN, Body, Label
from netmuster.services.quotas.server import own_limits
from netmuster.services.quotas.server.held_back import held_back
from netmuster.services.quotas.server.parts import PARTS

_OWNER_KEYS = ("project_id", "tenant_id")
_PROJECT_ID = TypeAdapter[str](Label)


class Limits(BaseModel):
    """Any other key is the name of a quota. Which there are depends on the plugins that are loaded."""

    model_config = ConfigDict(extra="allow", defer_build=True)
    __pydantic_extra__: dict[str, Annotated[int, Field(ge=-1, lt=2**31), NOT_BOOLEAN]] = Field(init=False)

    force: bool | None = None
    check_limit: bool | None = None  # Its opposite.

    @model_validator(mode="after")
    def _check_flags_agree(self) -> Self:
        if self.force is not None and self.force == self.check_limit:
            raise ValueError("force and check_limit contradict each other")
        return self

    @property
    def is_forced(self) -> bool:
        return bool(self.force) or self.check_limit is False


class QuotaRequest(Body):
    quota: Limits


def quota_routes() -> list[Route]:
    one, reader, admin = "/quotas/{project_id}", Access.READER, Access.ADMIN
    return [
        Route(
            "GET", "/quotas", _list, admin, "List the projects that have limits of their own", parameters=_OWNER_KEYS
        ),
        Route("GET", "/quotas/project", lambda call: _whose(call, "project"), reader, "Show the caller's project"),
        Route("GET", "/quotas/tenant", lambda call: _whose(call, "tenant"), reader, "Show the caller's tenant"),
        Route("GET", one, _show, reader, "Show a project's limits", is_for_services=True),
        Route("GET", f"{one}/default", _defaults, reader, "Show the limits of a project that has none of its own"),
        Route("GET", f"{one}/details", _details, reader, "Show a project's limits, and what it uses"),
        Route("PUT", one, _update, admin, "Set a project's limits", body=QuotaRequest, prepare=_with_project),
        Route("DELETE", one, _reset, admin, "Give a project the default limits again", 204),
    ]


def _list(call: Call) -> Row:
    ids = call.tx.registry.quotas.store.projects(call.tx, _names(call.tx))
    for key in call.query.keys() & _OWNER_KEYS:
        ids = [id for id in ids if id in call.query[key]]
    return {"quotas": [_limits(call.tx, id) | dict.fromkeys(_OWNER_KEYS, id) for id in ids]}


def _whose(call: Call, word: str) -> Row:
    return {word: {f"{word}_id": call.tx.caller.project_id}}


def _show(call: Call) -> Row:
    return {"quota": _limits(call.tx, _project_id(call))}


def _defaults(call: Call) -> Row:
    _project_id(call)
    return {"quota": {name: call.tx.settings.quota(name) for name in _names(call.tx)}}


def _details(call: Call) -> Row:
    tx, project_id = call.tx, _project_id(call)
    details = {
        name: {"limit": limit, "used": _used(tx, name, project_id), "reserved": held_back(tx, name, project_id).count}
        for name, limit in _limits(tx, project_id).items()
    }
    return {"quota": details}


def _with_project(call: Call) -> Row:
    """Keystone is asked whether the `project_id` of a body exists."""
    if unknown := call.body.quota.model_extra.keys() - set(names := _names(call.tx)):
        message = f"Unrecognized attribute(s) '{min(unknown)[:80]}'. The quotas are: {', '.join(names)}."
        raise BadRequest("HTTPBadRequest", message)
    return {"project_id": _project_id(call), "quota": call.body.quota}


def _update(call: Call) -> Row:
    tx, project_id, given = call.tx, call.body["project_id"], call.body["quota"]
    tx.registry.check_project(tx, project_id)
    for name, limit in () if given.is_forced else given.model_extra.items():
        if limit >= 0 and (used := _used(tx, name, project_id)) > limit:
            message = f"The project uses {used} of {name}, which is more than {limit}. Give force to set it anyway."
            raise BadRequest("HTTPBadRequest", message)
    tx.registry.quotas.store.put(tx, project_id, given.model_extra)
    return _show(call)


def _reset(call: Call) -> None:
    """The project need not exist, since Keystone does not say when it deletes one."""
    own_limits.reset_limits(call.tx, _project_id(call))


def _project_id(call: Call) -> str:
    if not call.tx.caller.owns(dict(call.path)):
        raise NotAllowed("Reading another project's quotas needs the admin role.")
    try:
        return _PROJECT_ID.validate_python(call.path["project_id"])
    except ValidationError:
        raise InvalidInput("A project's id has at most 255 characters.") from None


def _names(tx: Transaction) -> list[str]:
    return sorted([*tx.registry.quotas.names, *(part.name for part in PARTS)])


def _limits(tx: Transaction, project_id: str) -> Row:
    return {name: tx.registry.quotas.limit(tx, name, project_id) for name in _names(tx)}


def _used(tx: Transaction, name: str, project_id: str) -> int:
    for part in PARTS:
        if part.name == name:
            return part.in_project(tx, project_id)
    return tx.registry.quotas.used(tx, name, project_id)
