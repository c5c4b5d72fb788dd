"""Octavia's view of the quotas, which are kept and enforced with all the others."""

from typing import Any

from netmuster.extensions.server import (
    Access,
    Attribute,
    Call,
    Computed,
    InvalidInput,
    NotAllowed,
    Route,
    Row,
    Transaction,
    object_model,
    writable,
)
from netmuster.extensions.server.values import Body
from netmuster.services.octavia.server.fields import number

# The collection behind each key. Two have an older spelling too.
_NAMES = {
    **{name: name for name in ("loadbalancer", "listener", "healthmonitor", "l7policy", "l7rule")},
    "load_balancer": "loadbalancer",
    "health_monitor": "healthmonitor",
    "pool": "loadbalancer_pool",
    "member": "loadbalancer_member",
}
_Limits: Any = object_model("OctaviaLimits", [writable(key, number(-1, 2**31 - 1) | None) for key in _NAMES])


class OctaviaQuotaRequest(Body):
    quota: _Limits


class Quotas(Computed):
    """The projects that have limits of their own."""

    name, json_name = "loadbalancer_quota", "quota"
    path = "/lbaas/quotas"
    operations = frozenset({"list"})
    attributes = (Attribute("project_id"), *(Attribute(key, int) for key in _NAMES))

    def everything(self, tx: Transaction) -> list[Row]:
        owners = ({"project_id": id} for id in tx.registry.quotas.store.projects(tx, set(_NAMES.values())))
        return [each | _limits(tx, each["project_id"]) for each in owners if tx.caller.owns(each)]

    def load(self, tx: Transaction, id: str) -> Row:
        raise self.not_found(id)


def _limits(tx: Transaction, project_id: str) -> Row:
    return {key: tx.registry.quotas.limit(tx, name, project_id) for key, name in _NAMES.items()}


def _project_id(call: Call) -> str:
    if not call.tx.caller.owns(dict(call.path)):
        raise NotAllowed("Reading another project's quotas needs the admin role.")
    if len(id := call.path["project_id"]) > 255:
        raise InvalidInput("A project's id has at most 255 characters.")
    return id


def _show(call: Call) -> Row:
    return {"quota": _limits(call.tx, _project_id(call))}


def _defaults(call: Call) -> Row:
    return {"quota": {key: call.tx.settings.quota(name) for key, name in _NAMES.items()}}


def _with_project(call: Call) -> Row:
    """Keystone is asked whether the `project_id` of a body exists."""
    given = call.body.quota.model_dump(by_alias=True, exclude_unset=True)
    return {"project_id": _project_id(call), "limits": {_NAMES[key]: limit for key, limit in given.items()}}


def _update(call: Call) -> Row:
    call.tx.registry.check_project(call.tx, call.body["project_id"])
    call.tx.registry.quotas.store.put(call.tx, call.body["project_id"], call.body["limits"])
    return _show(call)


def _reset(call: Call) -> None:
    call.tx.registry.quotas.store.put(call.tx, _project_id(call), dict.fromkeys(_NAMES.values()))


_ONE = "/lbaas/quotas/{project_id}"
ROUTES = (
    Route("GET", "/lbaas/quotas/defaults", _defaults, Access.READER, "Show the default limits"),
    Route("GET", _ONE, _show, Access.READER, "Show a project's limits"),
    Route(
        "PUT", _ONE, _update, Access.ADMIN, "Set a project's limits", 202, OctaviaQuotaRequest, prepare=_with_project
    ),
    Route("DELETE", _ONE, _reset, Access.ADMIN, "Give a project the default limits again", 202),
)
