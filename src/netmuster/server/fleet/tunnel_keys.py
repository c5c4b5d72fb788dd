"""What hosts say of their WireGuard keys, and which hosts the fleet's tunnels are closed to."""

from sqlalchemy import Text, bindparam, cast, select

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import Conflict
from netmuster.model.link import KeyReport
from netmuster.model.names import VXLAN_PORT
from netmuster.model.tunnel_setup import CLEAR
from netmuster.server.networks.tunnel_setup import current_setup, keys_of
from netmuster.server.store.tables import nsdb_tunnel_keys

_HOLDERS = select(nsdb_tunnel_keys.c.id).where(cast(nsdb_tunnel_keys.c.public_keys, Text).contains(bindparam("key")))


def record(tx: Transaction, host_id: str, report: KeyReport | None) -> None:
    if report is None or (setup := current_setup(tx)).paths == (CLEAR,) or report.epoch != setup.epoch:
        return
    stored = tx.first(nsdb_tunnel_keys, id=host_id)
    known = keys_of(stored) if stored else None

    def is_sound(path: int, key: str) -> bool:
        if path == CLEAR:
            return setup.allows_clear(known)
        if known and known.keys.get(path) == key:
            return True
        # WireGuard knows a peer by its key, so a host that gave another's would cut that one off.
        return bool(key) and set(tx.values(_HOLDERS, key=key)) <= {host_id}

    keys = {str(path): key for path, key in report.keys.items() if path in setup.paths and is_sound(path, key)}
    row = {"id": host_id, "public_keys": keys, "epoch": report.epoch, "behind": list(report.behind)}
    if stored is None:
        tx.insert(nsdb_tunnel_keys, row)
    elif stored != row:
        tx.update(nsdb_tunnel_keys, row, row)


def is_of_an_earlier_release(host: Row) -> bool:
    """One that knows no `TunnelSetup`, and would build its tunnels in the clear and on the usual port."""
    return host["condition"].get("can_encrypt") is None


def check_may_be_member(tx: Transaction, host: Row) -> None:
    if not is_of_an_earlier_release(host):
        return
    setup, stored = current_setup(tx), tx.first(nsdb_tunnel_keys, id=host["id"])
    if not setup.allows_clear(keys_of(stored) if stored else None):
        need = "are encrypted"
    elif setup.vxlan_port != VXLAN_PORT:
        need = f"use UDP port {setup.vxlan_port}"
    else:
        return
    raise Conflict(
        "HostTooOld", f"This fleet's tunnels {need}, which {host['name']}'s release of netmuster cannot do. Upgrade it."
    )
