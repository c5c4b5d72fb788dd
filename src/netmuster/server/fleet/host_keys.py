"""A host's key on record. The host makes each new one itself, and signs for it with the last."""

from collections.abc import Collection

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from sqlalchemy import bindparam, select

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import NetmusterError
from netmuster.model.join_token import is_for_a_new_key
from netmuster.model.link import Hello, NewKey
from netmuster.model.succession import last_heir
from netmuster.server.fleet import join_tokens
from netmuster.server.store import events
from netmuster.server.store.tables import nsdb_hosts

VALID, DUE, REVOKED = "valid", "due", "revoked"
CHANGED = "host_key"  # A signal.

_UNSETTLED = select(*nsdb_hosts.c["id", "connection", "public_key", "key_state"]).where(
    (nsdb_hosts.c.key_state != VALID) | nsdb_hosts.c.id.in_(bindparam("hosts", expanding=True))
)


def ask_for_new(tx: Transaction, host: Row) -> None:
    """The request stands until the host is linked and has answered it."""
    if host["key_state"] == VALID:
        _change(tx, host, {"key_state": DUE}, f"{host['name']} was asked for a new key.")


def revoke(tx: Transaction, host: Row) -> None:
    """The host keeps its id, its membership and its work. A key that nobody holds takes the place of its own."""
    nobodys = Ed25519PrivateKey.generate().public_key().public_bytes_raw()
    columns = {"key_state": REVOKED, "public_key": nobodys.hex(), "key_since": tx.timestamp}
    _change(tx, host, columns, f"The key of {host['name']} was revoked.")


def unsettled(tx: Transaction, also: Collection[str]) -> list[Row]:
    return tx.rows(_UNSETTLED, hosts=list(also))


def is_held_by(host: Row, hello: Hello) -> bool:
    on_record = bytes.fromhex(host["public_key"])
    return hello.public_key == on_record or hello.public_key == last_heir(host["id"], on_record, hello.lineage)


def take_hello(tx: Transaction, host: Row, hello: Hello) -> None:
    """Raises, unless it has the key on record, a successor of that, or the token that replaces a revoked one."""
    name = host["name"]
    if host["key_state"] == REVOKED:
        if not is_for_a_new_key(hello.join_secret):
            raise NetmusterError(
                f"The key of {name} was revoked. Give --join TOKEN, from `netmuster rotate host {name} --revoke`."
            )
        if not hello.lineage:
            raise NetmusterError(f"The key of {name} was revoked, and its agent cannot make a new one. Upgrade it.")
        join_tokens.redeem(tx, str(hello.join_secret), host["id"], is_known=True)
    elif not is_held_by(host, hello):
        raise NetmusterError(
            f"Host {host['id']} is registered with another key. If this machine is the true {name}, "
            f"give --join TOKEN, from `netmuster rotate host {name} --revoke`."
        )
    _record(tx, host, hello.public_key)


def take_new(tx: Transaction, host: Row, offer: NewKey) -> None:
    if host["key_state"] == DUE:
        _record(tx, host, last_heir(host["id"], bytes.fromhex(host["public_key"]), offer.lineage))


def _record(tx: Transaction, host: Row, public_key: bytes) -> None:
    if public_key.hex() != host["public_key"]:
        unasked = " It was not asked for one." * (host["key_state"] == VALID)
        columns = {"key_state": VALID, "public_key": public_key.hex(), "key_since": tx.timestamp}
        _change(tx, host, columns, f"{host['name']} has a new key, and its last is refused from now on.{unasked}")


def _change(tx: Transaction, host: Row, columns: Row, news: str) -> None:
    tx.update(nsdb_hosts, host, columns)
    events.record(tx, "rotation", news, host["name"])
    tx.signals.add(CHANGED)
