"""Sessions to PostgreSQL that behave alike, whatever the defaults of its cluster, the database and the role."""

from typing import Any

from sqlalchemy import Connection, Dialect, Engine, event

ENCODING = "UTF8"
# The server limits its own transactions, and a long wait for the writer's lock is no fault. The URL's `options` win.
_TIME_LIMITS = (
    "statement_timeout",
    "lock_timeout",
    "transaction_timeout",
    "idle_in_transaction_session_timeout",
    "idle_session_timeout",
)
# Through pg_settings, since not every version has each. A pooler would refuse them among a connection's options.
_PREPARE = f"""
    -- At a stricter level a writer's snapshot is taken before it waits for its turn, and is stale by then.
    SET default_transaction_isolation = 'read committed';
    SET datestyle = ISO;
    SET extra_float_digits = 1;
    SET standard_conforming_strings = on;
    SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN {_TIME_LIMITS} AND source <> 'client';
    SELECT set_config(name, 'on', false) FROM pg_settings WHERE name = 'synchronous_commit' AND setting = 'off'"""
_FOR_EACH_HOST = "host", "hostaddr", "port"


def prepare_sessions(engine: Engine) -> None:
    last_used: list[tuple[str, str]] = []

    @event.listens_for(engine, "do_connect")
    def connect(dialect: Dialect, _: object, arguments: list[Any], options: dict[str, Any]) -> object:
        chosen = _beginning_with(options, *last_used[0]) if last_used else options
        session: Any = dialect.loaded_dbapi.connect(*arguments, **chosen, autocommit=True)
        try:
            session.execute(_PREPARE)
        except BaseException:
            session.close()
            raise
        last_used[:] = [(session.info.host, str(session.info.port))]
        return session


def encoding_of(connection: Connection) -> str:
    return str(connection.exec_driver_sql("SHOW server_encoding").scalar())


def _beginning_with(options: dict[str, Any], host: str, port: str) -> dict[str, Any]:
    """Or each new session would first wait for a host that is dead, or go to a former primary that has come back."""
    lists = {key: str(options[key]).split(",") for key in _FOR_EACH_HOST if key in options}
    if len(hosts := lists.get("host", [])) < 2:
        return options
    first = next((n for n, it in enumerate(hosts) if it == host and lists["port"][n] in (port, "")), 0)
    return options | {key: ",".join(each[first:] + each[:first]) for key, each in lists.items()}
