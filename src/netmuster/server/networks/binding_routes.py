"""A port's bindings in the API, by which a live migration wires the destination before the guest moves."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from netmuster.extensions.server.routes import Access, Call, Route
from netmuster.extensions.server.service_ports import is_service_port
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.extensions.server.values import Body, Label
from netmuster.model.agents import L2_AGENT
from netmuster.model.errors import BadRequest, Conflict, NotFound
from netmuster.server.networks import inactive_bindings
from netmuster.server.networks.inactive_bindings import PROFILE
from netmuster.server.networks.port_binding import HOST_NAME, bound_to_name
from netmuster.server.store.tables import agents, nsdb_hosts, ports, tunnel_zone_hosts

MOST_INACTIVE = 4

Profile = Annotated[dict[str, Any], BeforeValidator(lambda it: {} if it is None else it)]
_FILTERS = ("host", "status", "vif_type", "vnic_type")


class BindingChange(Body):
    vnic_type: Literal["normal"] = "normal"
    profile: Profile = Field(default_factory=dict)


class NewBinding(BindingChange):
    host: Label


class BindingRequest(Body):
    binding: NewBinding


class BindingChangeRequest(Body):
    binding: BindingChange


def routes() -> list[Route]:
    all, admin = "/ports/{id}/bindings", Access.ADMIN
    one, common = f"{all}/{{host}}", dict[str, Any](is_for_services=True)
    return [
        Route("GET", all, _index, admin, "List a port's bindings", parameters=_FILTERS, **common),
        Route("POST", all, _create, admin, "Bind a port to a further host", 201, BindingRequest, **common),
        Route("GET", one, _show, admin, "Show a port's binding", **common),
        Route("PUT", one, _update, admin, "Change a port's binding", body=BindingChangeRequest, **common),
        Route("PUT", f"{one}/activate", _activate, admin, "Send a port's traffic to that host", **common),
        Route("DELETE", one, _delete, admin, "Delete a port's binding", 204, **common),
    ]


def _index(call: Call) -> Row:
    views = _views(call.tx, call.tx.load("port", call.path["id"]))
    asked = {key: call.query[key] for key in _FILTERS if key in call.query}
    return {"bindings": [view for view in views if all(view[key] in values for key, values in asked.items())]}


def _show(call: Call) -> Row:
    return _reply(call, call.path["host"])


def _create(call: Call) -> Row:
    tx, port, asked = call.tx, _guests_port(call), call.body.binding
    host_id = _able_host(tx, asked.host)
    if host_id == port["host_id"] or inactive_bindings.on_host(port, host_id):
        raise Conflict("PortBindingAlreadyExists", f"Port {port['id']} has a binding on {asked.host} already.")
    if len(inactive_bindings.of(port)) >= MOST_INACTIVE:
        raise Conflict(f"Port {port['id']} has {MOST_INACTIVE} inactive bindings, the most that it may. Delete one.")
    if port["host_id"]:
        binding = {"host_id": host_id, "profile": asked.profile, "is_wired": False}
        tx.update(ports, port, inactive_bindings.with_one(port, binding))
    else:
        tx.update(ports, port, bound_to_name(tx, port, asked.host) | {PROFILE: asked.profile})
    return _reply(call, asked.host)


def _update(call: Call) -> Row:
    port, asked = _guests_port(call), call.body.binding
    binding = _inactive(call, port)
    if "profile" in asked.model_fields_set:
        changes = inactive_bindings.with_one(port, binding | {"profile": asked.profile}) if binding else {}
        call.tx.update(ports, port, changes or {PROFILE: asked.profile})
    return _show(call)


def _activate(call: Call) -> Row:
    port = _guests_port(call)
    if (binding := _inactive(call, port)) is None:
        raise Conflict("PortBindingAlreadyActive", f"Port {port['id']} is active on {call.path['host']} already.")
    inactive_bindings.activate(call.tx, port, binding)
    return _show(call)


def _delete(call: Call) -> None:
    tx, port = call.tx, _guests_port(call)
    if binding := _inactive(call, port):
        tx.update(ports, port, inactive_bindings.without(port, binding["host_id"]))
    else:
        tx.update(ports, port, bound_to_name(tx, port, "") | {inactive_bindings.KEY: port[inactive_bindings.KEY]})


def _guests_port(call: Call) -> Row:
    if is_service_port(port := call.load_to_change("port")):
        raise BadRequest(f"Port {port['id']} belongs to {port['device_owner']}, and only a guest's has bindings.")
    return port


def _able_host(tx: Transaction, name: str) -> str:
    """A migration to any other would cut its guest off."""
    if (host := tx.first(nsdb_hosts, name=name)) is None:
        lack = "no host has that name"
    elif not tx.find(tunnel_zone_hosts, host_id=host["id"]):
        lack = "it is not a member"
    elif not (host["alive"] and tx.find(agents, host_id=host["id"], agent_type=L2_AGENT.agent_type)):
        lack = "it has no live agent with the l2 role"
    else:
        return str(host["id"])
    raise Conflict("PortBindingError", f"A port cannot be bound to {name}: {lack}.")


def _inactive(call: Call, port: Row) -> Row | None:
    """The one that the path names, or None if that is the active one."""
    if (name := call.path["host"]) == port[HOST_NAME]:
        return None
    if binding := inactive_bindings.on_host(port, (call.tx.first(nsdb_hosts, name=name) or {}).get("id")):
        return binding
    raise _not_found(port, name)


def _not_found(port: Row, name: str) -> NotFound:
    return NotFound("PortBindingNotFound", f"Port {port['id']} has no binding on {name}.")


def _reply(call: Call, name: str) -> Row:
    port = call.tx.load("port", call.path["id"])
    for view in _views(call.tx, port):
        if view["host"] == name:
            return {"binding": view}
    raise _not_found(port, name)


def _views(tx: Transaction, port: Row) -> list[Row]:
    """Each is presented as the port itself would be on that host, since plugins have a say in that."""
    rows = [port | {"status": "ACTIVE"}] if port[HOST_NAME] else []
    for each in inactive_bindings.of(port):
        there = {"host_id": each["host_id"], HOST_NAME: tx.get(nsdb_hosts, each["host_id"])["name"]}
        rows.append(port | there | {PROFILE: each["profile"], "status": "INACTIVE"})
    tx.registry.collections["port"].complete(tx, rows)
    return [
        {"host": row[HOST_NAME], "status": row["status"]}
        | {key: row[f"binding:{key}"] for key in ("vif_type", "vif_details", "vnic_type", "profile")}
        for row in rows
    ]
