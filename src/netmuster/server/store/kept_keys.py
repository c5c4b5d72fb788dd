"""A restore goes back on everything but keys. An earlier one may have leaked, and hosts no longer know it."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

from sqlalchemy import Connection, FromClause, column, inspect, select, table
from sqlalchemy.exc import DBAPIError

from netmuster.model.tunnel_setup import CLEAR
from netmuster.server.store.keyring import Keyring
from netmuster.server.store.tables import nsdb_hosts, nsdb_tunnel_keys, tunnel_setups

_COLUMNS = "id", "public_key", "key_state", "key_since"
_HOSTS = table(nsdb_hosts.name, *map(column, _COLUMNS))
_OF_THE_KEYS = "goal", "earlier", "epoch", "keyed_at"
_DAMAGE = DBAPIError, KeyError, ValueError, TypeError
_Rows = list[dict[str, Any]]


@dataclass(frozen=True, slots=True)
class KeptKeys:
    keyring: Keyring | None = None
    fleet: str = ""
    hosts: _Rows = field(default_factory=list)
    setups: _Rows = field(default_factory=list)  # The tunnels' one, if they are wholly encrypted.
    tunnel_keys: _Rows = field(default_factory=list)

    @classmethod
    def of(cls, connection: Connection) -> Self:
        """As much as can be read. The database may be empty, or be replaced because it is damaged."""
        keyring, fleet, hosts, setups, tunnel_keys = None, "", [], [], []
        with suppress(*_DAMAGE), connection.begin_nested():
            if found := Keyring.stored_in(connection):
                keyring, fleet = found, found.fingerprints[0]
            hosts = _rows(connection, _HOSTS)
        with suppress(*_DAMAGE), connection.begin_nested():
            tunnel_keys = _rows(connection, nsdb_tunnel_keys)
            setups = [it for it in _rows(connection, tunnel_setups) if CLEAR not in (it["goal"], *it["earlier"])]
        return cls(keyring, fleet, hosts, setups, tunnel_keys)

    def put_into(self, connection: Connection) -> None:
        """Those that are later than its own, if it is the same fleet's. Its schema may be an earlier one."""
        restored = self.of(connection)
        if not (self.keyring and restored.keyring and self.fleet == restored.fleet):
            return
        if self.keyring.serial > restored.keyring.serial:
            self.keyring.store(connection)
        self._put_host_keys(connection, restored)
        self._put_tunnel_keys(connection, restored)

    def _put_host_keys(self, connection: Connection, restored: Self) -> None:
        columns = {each["name"] for each in inspect(connection).get_columns(nsdb_hosts.name)}
        backed_up = {host["id"]: host["key_since"] or "" for host in restored.hosts}
        for host in self.hosts:
            is_touched = host["key_since"] or host["key_state"] != "valid"
            if is_touched and (host["key_since"] or "") >= backed_up.get(host["id"], ""):
                values = {key: value for key, value in host.items() if key in columns}
                connection.execute(_HOSTS.update().where(_HOSTS.c.id == host["id"]).values(values))

    def _put_tunnel_keys(self, connection: Connection, restored: Self) -> None:
        """Not across a conversion, which the backup's networks may be too wide for. The next start sees to that."""
        for later, backed_up in zip(self.setups, restored.setups, strict=False):
            if later["epoch"] >= backed_up["epoch"]:
                connection.execute(tunnel_setups.update().values({key: later[key] for key in _OF_THE_KEYS}))
                for keys in self.tunnel_keys:
                    connection.execute(nsdb_tunnel_keys.update().where(nsdb_tunnel_keys.c.id == keys["id"]), keys)


def _rows(connection: Connection, source: FromClause) -> _Rows:
    return [dict(row) for row in connection.execute(select(source)).mappings()]
