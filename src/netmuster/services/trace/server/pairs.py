"""An index of the ports' allowed address pairs, so that an address finds its ports without a search of all."""

from ipaddress import ip_network

from sqlalchemy import Select, Text, cast, select

from netmuster.extensions.server import Row, Transaction
from netmuster.services.trace.server.tables import pairs

_KEY = "allowed_address_pairs"


def covering(address: str, shortest: int = 0) -> Select[str]:
    """The ids of the ports that have a pair with the address in it, of a prefix that is at least so long."""
    lengths = range(shortest, (128 if ":" in address else 32) + 1)
    prefixes = [str(ip_network((address, length), strict=False)) for length in lengths]
    return select(pairs.c.port_id).where(pairs.c.prefix.in_(prefixes))


def on_port_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    old, new = before and before[_KEY], after and after[_KEY]
    if before and old and old != new:
        tx.execute(pairs.delete().where(pairs.c.port_id == before["id"]))
    if after and new and old != new:
        _add(tx, after)


def rebuild(tx: Transaction) -> None:
    """At each start, since a server of an earlier release may have changed ports."""
    ports = tx.table("port")
    tx.execute(pairs.delete())
    for port in tx.rows(select(*ports.c["id", _KEY]).where(cast(ports.c[_KEY], Text) != "[]")):
        _add(tx, port)


def _add(tx: Transaction, port: Row) -> None:
    for prefix in {str(ip_network(pair["ip_address"], strict=False)) for pair in port[_KEY]}:
        tx.insert(pairs, {"prefix": prefix, "port_id": port["id"]})
