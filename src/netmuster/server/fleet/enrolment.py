"""A host's life in the database: it joins, connects, reports, goes quiet, and is retired."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import msgspec
from sqlalchemy import bindparam, select

from netmuster.extensions.server.transaction import Row, Task, Transaction
from netmuster.model.agents import MIDONET_AGENT
from netmuster.model.errors import NetmusterError
from netmuster.model.link import Facts, Hello, NewKey, Status
from netmuster.model.wanted import Port, Release
from netmuster.server.fleet import (
    claims,
    generations,
    host_keys,
    join_tokens,
    memberships,
    outages,
    reported,
    tunnel_keys,
)
from netmuster.server.metering import limits
from netmuster.server.scheduling.backlog import reconsider
from netmuster.server.store.tables import (
    agents,
    bindings,
    nsdb_host_tunnels,
    nsdb_hosts,
    nsdb_tunnel_keys,
    ports,
    tunnel_zone_hosts,
)

RETIREMENT_TASK, CONTEST_TASK, _LINK_TASK = "host", "contest", "link"

_BEATING = agents.c.alive, agents.c.host_id.in_(bindparam("hosts", expanding=True))
_STAMP = agents.update().where(*_BEATING).values(heartbeat_timestamp=bindparam("now"))
_RETURNING = agents.select().where(*_BEATING, agents.c.deleted)
_PORT_STATUSES = select(*ports.c["id", "status", "status_description"]).where(
    ports.c.host_id == bindparam("host"), ports.c.failed_over_at.is_(None)
)
_FEW = 3
_WORK = select(bindings.c.id).where(bindings.c.host_id == bindparam("host")).limit(1)


class Disowned(NetmusterError):
    """A refusal after which the machine must serve nothing, as others may have its work."""


class Death(NamedTuple):
    host_id: str
    connection: int
    cause: str
    server_id: str | None = None  # That of the server which held the link, if that is who says so.


def connect(tx: Transaction, hello: Hello, server_id: str) -> int:
    """Make the host alive, and return the number of this connection. Raises the reason if the host is refused."""
    facts, host = hello.facts, tx.first(nsdb_hosts, id=hello.host_id)
    if host:
        host_keys.take_hello(tx, host, hello)
    token = None if host else _redeem(tx, hello)
    if any(namesake["id"] != hello.host_id for namesake in tx.find(nsdb_hosts, name=facts.name)):
        raise NetmusterError(
            f"Another host is named {facts.name}. Set [DEFAULT] host, or retire the other: `netmuster host retire`."
        )

    if hello.applied and tx.find(tunnel_zone_hosts, host_id=hello.host_id):
        generations.learn(tx, hello.applied)
    columns = _columns(facts) | {"name": facts.name, "alive": True, "run_id": hello.run_id}
    columns |= {"server_id": server_id, "death": None, "fenced": False, "hearing": {}, "pulse": {}}
    if host is None or host["run_id"] != hello.run_id:
        columns["started_at"] = tx.timestamp
    if host is None:
        host = tx.insert(
            nsdb_hosts, columns | {"id": hello.host_id, "public_key": hello.public_key.hex(), "connection": 1}
        )
    else:
        if host["condition"].get("machine") != facts.machine:
            claims.claim_from_earlier_machine(tx, host["id"])
        _revive_agents(tx, host, facts)
        host = tx.update(nsdb_hosts, host, columns | {"connection": host["connection"] + 1})
    _register_agents(tx, host, facts)
    _record_tunnels(tx, host["id"], facts)
    if tx.find(tunnel_zone_hosts, host_id=host["id"]):
        tunnel_keys.check_may_be_member(tx, host)
    if token and token["admit"]:
        _admit(tx, host)
    # Other servers then know that what its server last said of its hosts is out of date.
    tx.tasks.append(Task("UPDATE", _LINK_TASK, {"id": host["id"]}))
    return int(host["connection"])


def holds_work(tx: Transaction, host_id: str) -> bool:
    return bool(tx.rows(_WORK, host=host_id))


def contest(tx: Transaction, host_id: str) -> None:
    """Has whichever server holds the host's link record each of its beats from now on."""
    tx.tasks.append(Task("UPDATE", CONTEST_TASK, {"id": host_id}))


def rival_beats(tx: Transaction, hello: Hello) -> int | None:
    """The count of beats from another run of this host, on another machine, if that is alive."""
    host = tx.first(nsdb_hosts, id=hello.host_id, alive=True)
    if host is None or host["run_id"] == hello.run_id or host["condition"].get("machine") == hello.facts.machine:
        return None
    return int(host["beats"]) if host_keys.is_held_by(host, hello) else None


def report_facts(tx: Transaction, host_id: str, connection: int, facts: Facts) -> None:
    if host := _current(tx, host_id, connection):
        if not (columns := _columns(facts)).items() <= host.items():
            host = tx.update(nsdb_hosts, host, columns)
        _register_agents(tx, host, facts)
        _record_tunnels(tx, host_id, facts)


def report_key(tx: Transaction, host_id: str, connection: int, offer: NewKey) -> None:
    if host := _current(tx, host_id, connection):
        host_keys.take_new(tx, host, offer)


def report_columns(tx: Transaction, host_id: str, connection: int, columns: Row) -> None:
    if host := _current(tx, host_id, connection):
        tx.update(nsdb_hosts, host, columns)


def report_statuses(tx: Transaction, host_id: str, connection: int, statuses: Collection[Status]) -> None:
    if host := _current(tx, host_id, connection):
        is_heeded = bool(tx.find(tunnel_zone_hosts, host_id=host_id)) and not outages.outage(host)
        known = _port_statuses(tx, host_id) if len(statuses) > _FEW else ()
        for status in (each for each in statuses if (each.kind, each.id, each.state, each.reason) not in known):
            if status.kind == Release.kind:
                claims.take_release(tx, host_id, status)
            elif is_heeded and (take := reported.taker(tx, status.kind)):
                take(tx, host_id, status)


def _port_statuses(tx: Transaction, host_id: str) -> set[tuple[object, ...]]:
    """A new link repeats them all, and one query is cheaper than one for each."""
    return {(Port.kind, *row.values()) for row in tx.rows(_PORT_STATUSES, host=host_id)}


def record_beats(tx: Transaction, host_ids: Collection[str]) -> None:
    tx.execute(_STAMP, hosts=host_ids, now=tx.timestamp)
    for agent in tx.rows(_RETURNING, hosts=host_ids):
        tx.update(agents, agent, {"deleted": False})


def record_deaths(tx: Transaction, deaths: Sequence[Death]) -> None:
    tx.registry.set_aside.run_batch(
        tx, deaths, _die, lambda it: f"Recording the death of host {it.host_id}", retry=True
    )


def _die(tx: Transaction, deaths: Sequence[Death]) -> None:
    for host_id, connection, cause, server_id in deaths:
        # A database that has lost commits may have given the same number to a link to another server.
        if server_id is None or tx.find(nsdb_hosts, id=host_id, server_id=server_id):
            disconnect(tx, host_id, connection, cause)


def disconnect(tx: Transaction, host_id: str, connection: int, cause: str) -> None:
    if host := _current(tx, host_id, connection):
        tx.update(nsdb_hosts, host, {"alive": False, "death": cause})
        for agent in tx.find(agents, host_id=host_id):
            tx.update(agents, agent, {"alive": False})


def retire(tx: Transaction, host_id: str) -> None:
    for membership in tx.find(tunnel_zone_hosts, host_id=host_id):
        tx.delete(tunnel_zone_hosts, membership)
    for agent in tx.find(agents, host_id=host_id):
        tx.delete(agents, agent)
    for table in (nsdb_host_tunnels, nsdb_tunnel_keys):
        for row in tx.find(table, id=host_id):
            tx.delete(table, row)
    join_tokens.bar(tx, host_id)
    tx.delete(nsdb_hosts, tx.get(nsdb_hosts, host_id))
    tx.tasks.append(Task("DELETE", RETIREMENT_TASK, {"id": host_id}))  # Whoever holds its link closes it.


def _redeem(tx: Transaction, hello: Hello) -> Row:
    if hello.join_secret is None:
        raise Disowned("The server does not know this host, or has retired it. Give --join TOKEN, with a new token.")
    try:
        return join_tokens.redeem(tx, hello.join_secret, hello.host_id)
    except NetmusterError as refusal:
        raise Disowned(str(refusal)) from None


def _current(tx: Transaction, host_id: str, connection: int) -> Row | None:
    """Only a host's newest connection speaks for it, so an old link's last words cannot undo a new link's first."""
    return tx.first(nsdb_hosts, id=host_id, connection=connection, alive=True)


def _columns(facts: Facts) -> Row:
    return {
        "availability_zone": facts.zone,
        "tunnel_address": facts.tunnel_address,
        "interfaces": msgspec.json.decode(msgspec.json.encode(facts.interfaces)),
        "physical_networks": list(facts.physical_networks),
        "problems": list(facts.problems),
        "condition": {
            "has_faults": facts.has_faults,
            "failing_extensions": list(facts.failing_extensions),
            "dead_uplinks": list(facts.dead_uplinks),
            "machine": facts.machine,
            "version": facts.version,
            "trusts": None if facts.trusts is None else list(facts.trusts),
            "can_encrypt": facts.can_encrypt,
            "is_simulated": facts.is_simulated,
            "failures": [msgspec.structs.asdict(each) for each in facts.failures],
        },
    }


def _record_tunnels(tx: Transaction, host_id: str, facts: Facts) -> None:
    tunnel_keys.record(tx, host_id, facts.tunnel_keys)
    if facts.tunnels is None:
        return
    row = {"id": host_id, "ready": facts.tunnels.ready, "in_use": sorted(set(facts.tunnels.in_use))}
    if (stored := tx.first(nsdb_host_tunnels, id=host_id)) is None:
        tx.insert(nsdb_host_tunnels, row)
    elif stored != row:
        tx.update(nsdb_host_tunnels, row, row)


def _revive_agents(tx: Transaction, host: Row, facts: Facts) -> None:
    """Before their host. A live host's dead agent is a role that it has dropped, and loses its work at any review."""
    running = {each.kind.agent_type for each in facts.agents}
    for agent in () if host["alive"] else tx.find(agents, host_id=host["id"], alive=False, deleted=False):
        if agent["agent_type"] in running:
            tx.update(agents, agent, {"alive": True})


def _register_agents(tx: Transaction, host: Row, facts: Facts) -> None:
    known = {agent["agent_type"]: agent for agent in tx.find(agents, host_id=host["id"])}
    reports = {each.kind.agent_type: each for each in facts.agents if each.kind.agent_type != MIDONET_AGENT.agent_type}
    is_cordoned = bool(known) and not any(agent["admin_state_up"] for agent in known.values())
    room = limits.AGENTS_PER_HOST - len(known)
    for agent_type, report in reports.items():
        columns = msgspec.structs.asdict(report.kind) | {
            "host_id": host["id"],
            "host": host["name"],
            "availability_zone": facts.zone,
            "configurations": report.configurations,
            "alive": True,
            "started_at": host["started_at"],
            "heartbeat_timestamp": tx.timestamp,
        }
        if agent := known.pop(agent_type, None):
            # A deleted agent returns with its next beat or link, not with the news that its work has left it.
            columns["deleted"] = agent["deleted"] and agent["alive"]
            if any(agent[key] != value for key, value in columns.items() if key != "heartbeat_timestamp"):
                tx.update(agents, agent, columns)
        elif (room := room - 1) >= 0:
            tx.insert(agents, columns | {"admin_state_up": not is_cordoned})
    for dropped_role in known.values():
        tx.update(agents, dropped_role, {"alive": False, "host": host["name"]})
        reconsider(tx, host["id"])


def _admit(tx: Transaction, host: Row) -> None:
    try:
        address = memberships.check_tunnel_address(host["tunnel_address"])
    except ValueError as error:
        raise NetmusterError(f"The host cannot be admitted: {error}. Set [vxlan] local_ip.") from None
    memberships.admit(tx, host["id"], address)
