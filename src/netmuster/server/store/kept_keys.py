"""A restore goes back on everything but keys. An earlier one may have leaked, and hosts no longer know it."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

from sqlalchemy import Connection, column, inspect, select, table
from sqlalchemy.exc import DBAPIError

from netmuster.server.store.keyring import Keyring
from netmuster.server.store.tables import nsdb_hosts

_COLUMNS = "id", "public_key", "key_state", "key_since"
_HOSTS = table(nsdb_hosts.name, *map(column, _COLUMNS))
_DAMAGE = DBAPIError, KeyError, ValueError, TypeError


@dataclass(frozen=True, slots=True)
class KeptKeys:
    keyring: Keyring | None = None
    fleet: str = ""
    hosts: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def of(cls, connection: Connection) -> Self:
        """As much as can be read. The database may be empty, or be replaced because it is damaged."""
        keyring, fleet, hosts = None, "", []
        with suppress(*_DAMAGE), connection.begin_nested():
            if found := Keyring.stored_in(connection):
                keyring, fleet = found, found.fingerprints[0]
            hosts = [dict(row) for row in connection.execute(select(_HOSTS)).mappings()]
        return cls(keyring, fleet, hosts)

    def put_into(self, connection: Connection) -> None:
        """Those that are later than its own, if it is the same fleet's. Its schema may be an earlier one."""
        restored = self.of(connection)
        if not (self.keyring and restored.keyring and self.fleet == restored.fleet):
            return
        if self.keyring.serial > restored.keyring.serial:
            self.keyring.store(connection)
        columns = {each["name"] for each in inspect(connection).get_columns(nsdb_hosts.name)}
        backed_up = {host["id"]: host["key_since"] or "" for host in restored.hosts}
        for host in self.hosts:
            is_touched = host["key_since"] or host["key_state"] != "valid"
            if is_touched and (host["key_since"] or "") >= backed_up.get(host["id"], ""):
                values = {key: value for key, value in host.items() if key in columns}
                connection.execute(_HOSTS.update().where(_HOSTS.c.id == host["id"]).values(values))
