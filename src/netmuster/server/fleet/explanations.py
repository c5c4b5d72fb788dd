"""The route behind `netmuster explain`."""

from collections.abc import Iterator

from netmuster.extensions.server.routes import Access, Call, Route
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import InvalidInput
from netmuster.server.fleet.address_explanation import explain_address
from netmuster.server.fleet.port_explanation import explain_port
from netmuster.server.scheduling import dormant
from netmuster.server.store.tables import ports, workloads

_MOST_NAMESAKES = 100


def _explain(call: Call) -> Row:
    tx, asked = call.tx, list(dict.fromkeys(call.query.get("resource", ())))
    if not asked:
        raise InvalidInput("Give ?resource= with the name, id or address of what to explain.")
    addresses = filter(None, (explain_address(tx, text) for text in asked))
    return {"explanations": [*_of_work(tx, asked), *addresses, *_of_ports(tx, asked)]}


def _of_work(tx: Transaction, asked: list[str]) -> Iterator[Row]:
    for resource in tx.registry.scheduler.work:
        table = tx.table(resource)
        for row in tx.rows(table.select().where(table.c.id.in_(asked) | table.c.name.in_(asked))):
            yield tx.registry.scheduler.explain(tx, resource, row)
    yield from (dormant.explain(tx, tx.get(workloads, id)) for id in asked if dormant.is_dormant(tx, id))


def _of_ports(tx: Transaction, asked: list[str]) -> Iterator[Row]:
    for text in filter(None, asked):
        named = ports.select().where(ports.c.name == text).order_by(ports.c.id).limit(_MOST_NAMESAKES)
        yield from (explain_port(tx, port) for port in tx.find(ports, id=text) or tx.rows(named))


_SUMMARY = "Say why work is where it is, why a port has its status, or what holds an address"
ROUTE = Route("GET", "/explanations", _explain, Access.ADMIN, _SUMMARY, parameters=("resource",))
