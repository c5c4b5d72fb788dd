"""Whose a port is, why it has its status, and what to do about that."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from netmuster.extensions.server.service_ports import is_service_port
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.agents import L2_AGENT
from netmuster.model.wanted import DISABLED, NO_DEVICE
from netmuster.server.networks import inactive_bindings
from netmuster.server.networks.port_binding import HOST_NAME, tenure_of
from netmuster.server.scheduling import dormant
from netmuster.server.store.nouns import noun
from netmuster.server.store.tables import networks, nsdb_hosts, projects


class Reason(NamedTuple):
    cause: str  # For scripts.
    text: str
    remedy: str | None = None


def titled(resource: str, row: Row) -> str:
    return f"{resource} {row['name'] or row['id']}"


def outline(tx: Transaction, port: Row) -> Row:
    """What needs no look at its host."""
    kind, work = tx.registry.service_ports.kind_of(port), _work(tx, port)
    if work:
        purpose = f"the {kind.purpose} of {titled(noun(tx, work['resource']), work)}"
    elif kind.holds_address_for:
        purpose = f"the holder of {kind.holds_address_for} {port['work_id']}"
    else:
        purpose = f"a service port of {port['work_id']}" if is_service_port(port) else "a guest's port"
    project_id = work["project_id"] if work else port["project_id"]
    project = tx.first(projects, id=project_id)
    return {
        **{key: port[key] for key in ("id", "name", "status", "mac_address", "device_owner", "device_id")},
        "purpose": purpose,
        "work": work and {key: work[key] for key in ("resource", "id", "name")},
        "project": {"id": project_id, "name": project["name"] if project else ""} if project_id else None,
        "network": {"id": port["network_id"], "name": tx.get(networks, port["network_id"])["name"]},
        "addresses": [ip["ip_address"] for ip in port["fixed_ips"]],
        "host": port[HOST_NAME] or None,
    }


def explain_port(tx: Transaction, port: Row) -> Row:
    reasons, standby = list(_reasons(tx, port)), tenure_of(port).standby
    return outline(tx, port) | {
        "resource": "port",
        "summary": " ".join(reason.text for reason in reasons),
        "reasons": [reason._asdict() for reason in reasons],
        "standby": _host_name(tx, standby.host_id) if standby else None,
        "inactive_hosts": [_host_name(tx, each["host_id"]) for each in inactive_bindings.of(port)],
    }


def _work(tx: Transaction, port: Row) -> Row | None:
    for resource in tx.registry.scheduler.work if is_service_port(port) else ():
        if row := tx.first(tx.table(resource), id=port["work_id"]):
            return row | {"resource": resource}
    return None


def _host_name(tx: Transaction, id: str) -> str:
    return next((host["name"] for host in tx.find(nsdb_hosts, id=id)), id)


def _reasons(tx: Transaction, port: Row) -> Iterator[Reason]:
    """All that stands in its way, so that mending one thing does not just bring up the next."""
    kind = tx.registry.service_ports.kind_of(port)
    if kind.holds_address_for:
        own = f"It only keeps the address of a {kind.holds_address_for}, and so is on no host."
        yield Reason("holds_address", f"{own} {kind.explain(tx, port)}" if kind.explain else own)
        return
    yield from (disabled := list(_disabled(tx, port)))
    if is_service_port(port) and dormant.is_dormant(tx, port["work_id"]):
        yield Reason("dormant", f"Its work is not scheduled, since {dormant.CAUSE}.", "Add that to service_plugins.")
    if not port["host_id"]:
        yield _hostless(tx, port)
        return
    hosts = tx.registry.collections["host"]
    hosts.complete(tx, [host := hosts.load(tx, port["host_id"])])
    if obstacles := list(_obstacles_of_host(port, host)):
        yield from obstacles
    else:
        yield from _as_reported(port, host, is_disabled=bool(disabled))


def _disabled(tx: Transaction, port: Row) -> Iterator[Reason]:
    if not port["admin_state_up"]:
        yield Reason("disabled", "It is disabled.", f"Run `openstack port set --enable {port['id']}`.")
    if not (network := tx.get(networks, port["network_id"]))["admin_state_up"]:
        remedy = f"Run `openstack network set --enable {network['id']}`."
        yield Reason("disabled", f"Its {titled('network', network)} is disabled.", remedy)
    if (work := _work(tx, port)) and work["id"] != network["id"] and not work.get("admin_state_up", True):
        title = titled(noun(tx, work["resource"]), work)
        yield Reason("disabled", f"Its {title} is disabled.", f"Set admin_state_up of {title} to true.")


def _hostless(tx: Transaction, port: Row) -> Reason:
    if is_service_port(port):
        work, text = _work(tx, port), "It goes where its work does, which is on no host."
        if work:
            text += f" {tx.registry.scheduler.explain(tx, work['resource'], work)['summary']}"
        return Reason("unscheduled", text, f"Run `netmuster explain {port['work_id']}` for each host's refusal.")
    bind = f"`netmuster port bind {port['id']} HOST`"
    if name := port[HOST_NAME]:
        text = f"It is bound to {name}, and the fleet has no host of that name."
        return Reason("unknown_host", text, f"Have that host join, or run {bind}.")
    plug = f"`netmuster port plug {port['id']} --tap NAME` or `--netns NAME`"
    return Reason("unbound", "It is bound to no host.", f"On its guest's host run {plug}, or from anywhere {bind}.")


def _obstacles_of_host(port: Row, host: Row) -> Iterator[Reason]:
    name = host["name"]
    if not host["member"]:
        remedy = f"Run `netmuster host admit {shlex.quote(name)}`."
        yield Reason("host_not_member", f"Its host {name} is not a member of the overlay.", remedy)
    if not host["alive"]:
        why = f": {host['not_alive_reason']}" if host["not_alive_reason"] else ""
        text = f"Its host {name} is not alive{why}. So {port['status']} is only what was last known of the port."
        yield Reason("host_dead", text, f"Start {name} and its agent. If both run, run `netmuster doctor` there.")
    elif not is_service_port(port) and not _runs_guests(host):
        text = f"Its host {name} runs no {L2_AGENT.agent_type}, and so connects no guest."
        yield Reason("no_agent", text, f"Give the agent on {name} the role l2.")


def _runs_guests(host: Row) -> bool:
    return any(each["agent_type"] == L2_AGENT.agent_type and each["alive"] for each in host["agents"])


def _as_reported(port: Row, host: Row, is_disabled: bool) -> Iterator[Reason]:
    name, said, is_active = host["name"], port["status_description"], port["status"] == "ACTIVE"
    show = f"Run `netmuster host show {shlex.quote(name)}`"
    if said == NO_DEVICE:
        remedy = f"Start its guest, or on {name} run `netmuster port plug {port['id']} --tap NAME` or `--netns NAME`."
        yield Reason("no_device", f"No device is plugged into it on {name}.", remedy)
    elif said and (needed := [it for it in port["required_extensions"] if f"the extension {it}" in said]):
        lacking = " and ".join(it for it in needed if it not in host["extensions"])
        remedy = f"Upgrade the agent on {name}. If it is current, install {lacking} and name it in [agent] extensions."
        yield Reason("extension", f"{name} says: {said}", remedy if lacking else f"{show}, and read its agent's log.")
    elif said and said != DISABLED:
        cause = "error" if port["status"] == "ERROR" else "held"
        yield Reason(cause, f"{name} says: {said}", f"{show}, and read its agent's log.")
    elif (is_active and not host["in_sync"]) if is_disabled else not is_active:
        why = f": {host['not_in_sync_reason']}" if not host["in_sync"] else ""
        yield Reason(
            "not_applied", f"Its host {name} has not yet applied it{why}.", f"Wait a moment. {show} if it lasts."
        )
    elif not is_disabled:  # The ports of work that is disabled may stay ACTIVE, though nothing passes.
        lag = "" if host["in_sync"] else f" Later changes may not be applied yet: {host['not_in_sync_reason']}."
        yield Reason("active", f"Its host {name} has built it, and it is up.{lag}")
    if is_active and not host["healthy"]:
        yield Reason("host_unhealthy", f"{name} is not healthy. {host['problems'][0]}", f"{show}.")
