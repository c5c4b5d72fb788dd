"""The rotation of the CA.

First the next CA is trusted beside the present one, which goes on signing, so that clients can be given the new file.
Then it takes over. The old key's last act is to vouch for it, which lets in a host that has missed all this.
"""

from collections.abc import Iterator

from msgspec.structs import replace
from sqlalchemy import select

from netmuster.extensions.server.transaction import Row, Transaction, timestamp
from netmuster.server.fleet import join_tokens
from netmuster.server.fleet.naming import some_of
from netmuster.server.store import events
from netmuster.server.store.keyring import Keyring, NextAuthority, fingerprint_of
from netmuster.server.store.tables import nsdb_hosts
from netmuster.server.transport import tls

MOST_BRIDGES = 16  # Each is in every handshake.
_TRUST = select(*nsdb_hosts.c["name", "alive"], nsdb_hosts.c.condition["trusts"].label("trusts")).order_by(
    nsdb_hosts.c.name
)


def begin(tx: Transaction, grace: int) -> None:
    """Asking again for one that is under way only sets its grace anew."""
    keys, earliest = Keyring.read(tx), tx.now + grace
    following = NextAuthority(keys.next.authority if keys.next else tls.new_authority(), earliest)
    replace(keys, next=following, serial=keys.serial + 1).write(tx)
    news = f"The CA {_short(following.authority)} is to take over, not before {timestamp(earliest)}."
    events.record(tx, "rotation", news)
    advance(tx)


def replace_now(tx: Transaction) -> None:
    """By a fresh one, since a next one has been kept where the present one was."""
    if following := Keyring.read(tx).next:
        _hand_over(tx, following.authority)
    _hand_over(tx, tls.new_authority())


def can_advance(tx: Transaction, keys: Keyring) -> bool:
    return _may_hand_over(tx, keys) or _are_bridges_idle(tx, keys)


def advance(tx: Transaction) -> None:
    keys = Keyring.read(tx)
    if keys.next and _may_hand_over(tx, keys):
        _hand_over(tx, keys.next.authority)
    elif _are_bridges_idle(tx, keys):
        replace(keys, bridges=()).write(tx)
        events.record(tx, "rotation", "No host trusts a former CA any more.")


def obstacles(tx: Transaction, keys: Keyring) -> Iterator[str]:
    """What keeps the next CA from taking over."""
    if keys.next is None:
        return
    if tx.now < keys.next.earliest:
        yield f"clients have until {timestamp(keys.next.earliest)} to get the new ca.pem"
    if tokens := join_tokens.pinning(tx, keys, fingerprint_of(keys.authority)):
        yield f"join tokens that pin the old CA are still valid ({some_of([it['id'][:8] for it in tokens])})"
    # Such an agent compares the CA with its join token at every start at which it is given one, as by its unit.
    if names := [host["name"] for host in tx.rows(_TRUST) if host["trusts"] is None]:
        yield f"hosts of an earlier release are to be upgraded ({some_of(names)})"


def hosts_behind(tx: Transaction, keys: Keyring) -> list[Row]:
    """Those that may still believe a former CA."""
    former = set(keys.former_authorities)
    hosts = tx.rows(_TRUST) if former else []
    return [host for host in hosts if host["trusts"] is None or former.intersection(host["trusts"])]


def _may_hand_over(tx: Transaction, keys: Keyring) -> bool:
    return keys.next is not None and not any(obstacles(tx, keys))


def _are_bridges_idle(tx: Transaction, keys: Keyring) -> bool:
    """They would otherwise hide from a client that its file is out of date."""
    return bool(keys.bridges) and not hosts_behind(tx, keys)


def _hand_over(tx: Transaction, successor: bytes) -> None:
    keys = Keyring.read(tx)
    ended = join_tokens.pinning(tx, keys, old := fingerprint_of(keys.authority))
    replace(
        keys,
        authority=successor,
        serial=keys.serial + 1,
        next=None,
        former_authorities=(*keys.former_authorities, old),
        bridges=(tls.bridge(keys.authority, successor), *keys.bridges)[:MOST_BRIDGES],
    ).write(tx)
    news = f"The CA {_short(successor)} has taken over, and the key of {_short(keys.authority)} is deleted."
    events.record(tx, "rotation", news + f" Join tokens that have ended with it: {len(ended)}." * bool(ended))


def _short(authority: bytes) -> str:
    return fingerprint_of(authority)[:16]
