"""Reads how the fleet's tunnels are set up."""

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.tunnel_setup import TunnelKeys, TunnelSetup
from netmuster.server.store.tables import tunnel_setups


def current_setup(tx: Transaction) -> TunnelSetup:
    (row,) = tx.find(tunnel_setups)
    return setup_of(row)


def setup_of(row: Row) -> TunnelSetup:
    return TunnelSetup(row["id"], row["vxlan_port"], row["goal"], tuple(row["earlier"]), row["epoch"])


def keys_of(row: Row) -> TunnelKeys:
    return TunnelKeys(row["id"], {int(path): key for path, key in (row["public_keys"] or {}).items()})
