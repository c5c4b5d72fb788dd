"""What the two hosts of a planned move are told, so that connections which end on the old one go on there."""

import uuid
from collections.abc import Iterator
from functools import partial

from netmuster.extensions.server.publisher import Dependency, Publisher
from netmuster.extensions.server.publishing import Include, Item, host_topic, member_topic, network_topic
from netmuster.extensions.server.transaction import Row, Transaction, timestamp
from netmuster.model.link import Status
from netmuster.model.wanted import Endpoint, Port, Relay, Twin
from netmuster.scheduler.handover import Step
from netmuster.server.store.nouns import noun
from netmuster.server.store.tables import agents, handovers, nsdb_hosts, ports, workloads

_MOST_CONNECTIONS = 2**31 - 1
_MOST_NAMED = 3


def is_possible(tx: Transaction, resource_id: str, *agent_ids: str) -> bool:
    """An agent of an earlier release does not say that it can."""
    are_able = all(tx.get(agents, id)["configurations"].get(Relay.ABILITY) is True for id in agent_ids)
    return are_able and bool(tx.find(ports, work_id=resource_id))


def awaited(tx: Transaction, lingering: list[Row], grace_time: int) -> str | None:
    """What a relocation that has made its moves still waits for."""
    if not (busy := sorted((it for it in lingering if it["open_connections"]), key=lambda it: it["resource_id"])):
        return None
    named = [left_open(tx, each) for each in busy[:_MOST_NAMED]]
    if rest := busy[_MOST_NAMED:]:
        named.append(f"{sum(each['open_connections'] for each in rest)} of {len(rest)} more")
    deadline = max(each["since"] + (grace_time if each["step"] == Step.LINGER else 0) for each in busy)
    return f"Still open: {', '.join(named)}. What is left at {timestamp(deadline)} will be closed."


def left_open(tx: Transaction, row: Row) -> str:
    id, count = row["resource_id"], row["open_connections"]
    resource, host = tx.get(workloads, id)["resource"], tx.get(nsdb_hosts, row["source_id"])["name"]
    connections = "1 connection" if count == 1 else f"{count} connections"
    return f"{connections} of {noun(tx, resource)} {tx.load(resource, id)['name'] or id} on {host}"


def _publish(tx: Transaction, row: Row) -> Iterator[Item | Include]:
    if not row["is_relayed"]:
        return
    source, twins = row["source_id"], {}
    for port in tx.find(ports, work_id=row["resource_id"]):
        twin = twins[port["id"]] = _twin(row["id"], port["id"])
        network_id, network = port["network_id"], network_topic(port["network_id"])
        as_port = Port(
            twin.id, network_id, port["project_id"], twin.mac, (), True, port["device_owner"], port["work_id"], epoch=0
        )
        yield Item(host_topic(source), as_port)
        yield Include(host_topic(source), network)
        yield Item(network, Endpoint(twin.id, network_id, twin.mac, source))
        yield Include(network, member_topic(source))
    relay = partial(Relay, row["id"], row["resource_id"], twins)
    yield Item(host_topic(source), relay(has_switched=row["step"] >= Step.PACK_REST, is_over=row["step"] >= Step.CUT))
    yield Item(host_topic(row["target_id"]), relay(has_switched=False, is_over=False))


def _twin(handover_id: str, port_id: str) -> Twin:
    id = uuid.uuid5(uuid.UUID(handover_id), port_id)
    return Twin(str(id), f"02:{id.bytes[-5:].hex(':')}")


def _take_status(tx: Transaction, host_id: str, status: Status) -> None:
    count = (status.data or {}).get("open_connections", -1)
    is_count = status.state == "ACTIVE" and isinstance(count, int) and count >= 0
    if is_count and tx.first(handovers, id=status.id, source_id=host_id):
        tx.note(handovers, status.id, open_connections=min(count, _MOST_CONNECTIONS))


def _of_port(tx: Transaction, port: Row) -> list[str]:
    return [each["id"] for each in tx.find(handovers, resource_id=port["work_id"])] if port["work_id"] else []


PUBLISHER = Publisher(
    Relay.kind,
    handovers,
    _publish,
    [Dependency(ports, _of_port, ["work_id", "device_owner"])],
    take_status=_take_status,
)
