"""Fills a database with more than the API could make in a test's time."""

import uuid

from netmuster.server.store.engines import writing
from netmuster.server.store.tables import nsdb_hosts, ports, tunnel_zone_hosts

_AT_ONCE = 5000


def copy_port(engine, id, count, vary=lambda n: {}):
    """The copies have no tasks and no allocations, and their tags are indexed at the server's next start."""
    with writing(engine) as connection:
        row = dict(zip(ports.c.keys(), connection.execute(ports.select().filter_by(id=id)).one(), strict=True))
        for start in range(0, count, _AT_ONCE):
            copies = [
                row | {"id": str(uuid.uuid4()), "mac_address": f"02:{uuid.uuid4().bytes[:5].hex(':')}"} | vary(n)
                for n in range(start, min(start + _AT_ONCE, count))
            ]
            connection.execute(ports.insert(), copies)
        if engine.dialect.name == "postgresql":  # As autovacuum would within a minute.
            connection.exec_driver_sql("ANALYZE")


def copy_member(engine, host_id, count):
    """The copies have no agents, and can never link."""
    with writing(engine) as connection:
        host = connection.execute(nsdb_hosts.select().filter_by(id=host_id)).one()._asdict()
        membership = connection.execute(tunnel_zone_hosts.select().filter_by(host_id=host_id)).one()._asdict()
        for n in range(count):
            id, address = str(uuid.uuid4()), f"100.64.{n // 256}.{n % 256}"
            connection.execute(nsdb_hosts.insert(), host | {"id": id, "name": id, "tunnel_address": address})
            connection.execute(
                tunnel_zone_hosts.insert(), membership | {"id": id, "host_id": id, "ip_address": address}
            )
