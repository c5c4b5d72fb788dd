"""All that a host may ask: of ports that are bound to it, and for ports of its own on networks that are open to it."""

from dataclasses import replace
from typing import Annotated, cast

from pydantic import Field

from netmuster.extensions import L2_AGENT
from netmuster.extensions.server import Conflict, HostCall, NotFound, Resource, Row, Transaction, is_service_port
from netmuster.extensions.server.values import Body, Label, Text, Uuid
from netmuster.services.host_ports.server import networks
from netmuster.services.host_ports.server.tables import own_ports
from netmuster.services.host_ports.server.wiring import wiring_of


class PortName(Body):
    port: Label


class Place(Body):
    network: Label
    security_groups: Annotated[list[Label], Field(max_length=16)] | None = None


class NewPort(Place):
    name: Text
    device_owner: Annotated[str, Field(pattern=r"^host:[a-z]{1,32}$")]
    guest: Text


class PortIds(Body):
    ids: Annotated[list[Uuid], Field(max_length=100)]


def _find(tx: Transaction, host: Row, asked: PortName) -> Row:
    ports, here = tx.table("port"), host["id"]
    named = tx.find(ports, id=asked.port) or tx.find(ports, host_id=here, name=asked.port)
    found = [port for port in named if here in _hosts_of(port) and not is_service_port(port)]
    if len(found) > 1:
        raise Conflict(f"{len(found)} ports on {host['name']} are named {asked.port!r}. Give an id.")
    if not found:
        raise NotFound("PortNotFound", f"No port that is bound to {host['name']} has the name or id {asked.port!r}.")
    return wiring_of(tx, found[0])


def _check(tx: Transaction, host: Row, asked: Place) -> None:
    network = _network_for(tx, host, asked.network)
    for name in set(asked.security_groups or ()) - {"default"}:  # Which is made when it is first needed.
        _group_id(tx, name, network["project_id"])


def _make(tx: Transaction, host: Row, asked: NewPort) -> Row:
    network = _network_for(tx, host, asked.network)
    values: Row = {
        "network_id": network["id"],
        "name": asked.name,
        "device_owner": asked.device_owner,
        "device_id": f"{host['id']}:{asked.guest}"[:255],  # Never an instance's, whose metadata it would get.
        "binding:host_id": host["name"],
    }
    if asked.security_groups is not None:
        values["security_groups"] = _group_ids(tx, asked.security_groups, network["project_id"])
    tx.caller = replace(tx.caller, project_id=network["project_id"])  # So that its quota counts.
    port = tx.get(tx.table("port"), tx.create("port", values)["id"])
    if not port["fixed_ips"]:
        raise Conflict(f"Network {asked.network} has no subnet to give an address.")
    tx.insert(own_ports, {"id": port["id"], "host_id": host["id"]})
    return wiring_of(tx, port)


def _delete(tx: Transaction, host: Row, asked: PortIds) -> None:
    """Any that is not its own is left alone."""
    for id in asked.ids:
        if tx.find(own_ports, id=id, host_id=host["id"]):
            tx.remove("port", id)


def on_port_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    """A port that an administrator has unbound, or bound elsewhere, is an ordinary one from then on."""
    if before and before["host_id"] and (after is None or _is_rebound(before, after)):
        tx.delete(own_ports, before)
    elif before and after and before["device_owner"] != after["device_owner"] and tx.find(own_ports, id=after["id"]):
        raise Conflict("PortInUse", f"Port {after['id']} is a host's own, which knows it by its device_owner.")


def on_host_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    """A retired host's ports go with it, since nobody else would delete them."""
    for own in tx.find(own_ports, host_id=before["id"]) if before and after is None else ():
        with tx.elevated():
            tx.remove("port", own["id"])
        tx.delete(own_ports, own)


def _is_rebound(before: Row, after: Row) -> bool:
    """A renamed host keeps its id, and the ports of one that is being retired keep its name."""
    return all(before[key] != after[key] for key in ("host_id", "binding:host_id"))


def _hosts_of(port: Row) -> list[str]:
    return [each["host_id"] for each in (port, *(port["inactive_bindings"] or ()))]


def _network_for(tx: Transaction, host: Row, name_or_id: str) -> Row:
    if not tx.find(tx.table("agent"), host_id=host["id"], agent_type=L2_AGENT.agent_type):
        raise Conflict(f"{host['name']} has no agent with the l2 role.")
    return networks.find_open(tx, name_or_id)


def _group_ids(tx: Transaction, names: list[str], project_id: str) -> list[str]:
    groups = cast(Resource, tx.registry.collections["security_group"])
    if groups.lacks_defaults(tx, project_id):
        groups.make_defaults(tx, project_id)
    return sorted({_group_id(tx, name, project_id) for name in names})


def _group_id(tx: Transaction, name_or_id: str, project_id: str) -> str:
    """By name one of the project's own, and by id also one that is shared with it."""
    groups = tx.table("security_group")
    found = tx.find(groups, id=name_or_id) or tx.find(groups, project_id=project_id, name=name_or_id)
    found = [group for group in found if tx.may("see", "security_group", group, project_id)]
    if len(found) != 1:
        count = len(found) or "No"
        raise NotFound("SecurityGroupNotFound", f"{count} security groups of the network's project are {name_or_id!r}.")
    return str(found[0]["id"])


CALLS = (
    HostCall("find_port", PortName, _find, only_reads=True),
    HostCall("check_place", Place, _check, only_reads=True),
    HostCall("make_port", NewPort, _make),
    HostCall("delete_ports", PortIds, _delete),
)
