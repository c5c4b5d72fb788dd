"""Guests' ports, which no drain can move: they are where their guests are."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sqlalchemy import bindparam, select

from netmuster.extensions.server.routes import Access, Call, Route
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.server.fleet.naming import some_of
from netmuster.server.networks.port_binding import HOST_NAME
from netmuster.server.networks.ports import IS_SERVICE_PORT
from netmuster.server.store.tables import nsdb_hosts, ports, tunnel_zone_hosts

_MOST_NAMED = 10
_SHOWN = ports.c["id", "name", "project_id", "device_id", "device_owner", "status"]
_ON_HOST = select(*_SHOWN).where(ports.c.host_id == bindparam("host"), ~IS_SERVICE_PORT)
_NAMED = select(*ports.c["id", "name"], ports.c[HOST_NAME].label("host")).where(~IS_SERVICE_PORT)
_HOSTLESS = _NAMED.where(ports.c.host_id.is_(None), ports.c[HOST_NAME] > "")
_OUTSIDERS = select(nsdb_hosts.c.id).where(nsdb_hosts.c.id.not_in(select(tunnel_zone_hosts.c.host_id)))
_CUT_OFF = _NAMED.where(ports.c.host_id.in_(_OUTSIDERS))


def route() -> Route:
    def show(call: Call) -> Row:
        return {"guest_ports": on_host(call.tx, call.tx.load("host", call.path["id"])["id"])}

    return Route("GET", "/hosts/{id}/guest_ports", show, Access.ADMIN, "List the guests' ports that are on a host")


def on_host(tx: Transaction, host_id: str) -> list[Row]:
    return tx.rows(_ON_HOST.order_by(ports.c.name, ports.c.id), host=host_id)


def stranded(tx: Transaction) -> Iterator[str]:
    for statement, state in ((_HOSTLESS, "is retired or has never joined"), (_CUT_OFF, "is not a member")):
        by_host = defaultdict[str, list[Row]](list)
        for port in tx.rows(statement):
            by_host[port["host"]].append(port)
        for host, held in sorted(by_host.items()):
            held.sort(key=lambda port: (port["name"], port["id"]))
            yield f"Ports are bound to {host}, which {state}: {in_brief(held)}."


def in_brief(held: Sequence[Row]) -> str:
    return some_of([f"{it['name']} ({it['id']})" if it["name"] else it["id"] for it in held], _MOST_NAMED)
