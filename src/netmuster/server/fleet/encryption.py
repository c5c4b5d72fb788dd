"""Takes the fleet's tunnels from one path to another: into encryption, out of it, or to new keys.

The server names the goal, and each pair of hosts moves by itself. The earlier paths are closed once no pair uses them.
"""

from collections.abc import Iterator

from sqlalchemy import bindparam, select

from netmuster.extensions.server.routes import Access, Route
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import Conflict, NetmusterError
from netmuster.model.names import VXLAN_PORT, wireguard_port
from netmuster.model.tunnel_setup import CLEAR, WIREGUARD_OVERHEAD, TunnelSetup
from netmuster.model.wanted import VXLAN_OVERHEAD
from netmuster.server.fleet import outages
from netmuster.server.fleet.naming import MOST_NAMED, some_of
from netmuster.server.fleet.tunnel_keys import is_of_an_earlier_release
from netmuster.server.networks.segments import TYPE
from netmuster.server.networks.tunnel_setup import current_setup, keys_of, setup_of
from netmuster.server.scheduling.simulation import is_simulated
from netmuster.server.store import events
from netmuster.server.store.database import Database
from netmuster.server.store.tables import networks, nsdb_hosts, nsdb_tunnel_keys, tunnel_setups, tunnel_zone_hosts

_EVENT = "encryption"
_DAY = 24 * 3600
_OWED = 0  # As the time of the keys, when a rotation is to begin as soon as it can.
_MEMBERS = (
    select(
        *nsdb_hosts.c["id", "name", "alive", "fenced", "verdict", "condition"],
        *nsdb_tunnel_keys.c["public_keys", "epoch", "behind"],
    )
    .select_from(
        nsdb_hosts.join(tunnel_zone_hosts).outerjoin(nsdb_tunnel_keys, nsdb_tunnel_keys.c.id == nsdb_hosts.c.id)
    )
    .order_by(nsdb_hosts.c.name)
)
_TOO_WIDE = (
    select(*networks.c["id", "name", "mtu"])
    .where(networks.c[TYPE] == "vxlan", networks.c.mtu > bindparam("most"))
    .order_by(networks.c.name, networks.c.id)
)


def apply_settings(tx: Transaction, zone_id: str) -> None:
    """At each start, which it stops if the fleet cannot do as they say."""
    choice, port = tx.settings.midonet.tunnel_encryption, tx.settings.vxlan.udp_dstport
    if (row := tx.first(tunnel_setups, id=zone_id)) is None:
        first = {"goal": CLEAR if choice == "none" else 1, "earlier": [], "epoch": 0, "keyed_at": tx.now}
        tx.insert(tunnel_setups, {"id": zone_id, "vxlan_port": port, **first})
        return
    if port != row["vxlan_port"]:
        _check_port(tx, port)
        row = tx.update(tunnel_setups, row, {"vxlan_port": port})
    if choice == "none" and row["goal"] != CLEAR:
        _head_for(tx, row, CLEAR, "The tunnels are being converted to the clear.")
    elif choice == "wireguard" and row["goal"] == CLEAR:
        _encrypt(tx, row)


def _check_port(tx: Transaction, port: int) -> None:
    if port != VXLAN_PORT and (old := [it["name"] for it in tx.rows(_MEMBERS) if is_of_an_earlier_release(it)]):
        raise NetmusterError(
            f"{tx.settings.origin('vxlan', 'udp_dstport')}: these members' release of netmuster knows only the port "
            f"{VXLAN_PORT}: {', '.join(old)}. Nothing has been changed. Take the setting out, and upgrade them first."
        )


def _encrypt(tx: Transaction, row: Row) -> None:
    most = tx.settings.default.global_physnet_mtu - VXLAN_OVERHEAD - WIREGUARD_OVERHEAD
    if wide := tx.rows(_TOO_WIDE, most=most):
        raise NetmusterError(
            f"{tx.settings.origin('midonet', 'tunnel_encryption')}: encryption leaves guests an MTU of {most}, and "
            "these networks have more. Nothing has been changed. Take the setting out, and give each "
            f"`openstack network set --mtu {most}` first, or raise the underlay's MTU and global_physnet_mtu.\n"
            + "\n".join(f"  {it['id']}  {it['mtu']}  {it['name']!r}" for it in wide)
        )
    if not row["earlier"]:
        # Before the setup, so that no host hears of that without its leave to go on in the clear.
        for member in tx.rows(_MEMBERS):
            as_it_is = {"public_keys": {str(CLEAR): ""}, "epoch": row["epoch"], "behind": []}
            tx.insert(nsdb_tunnel_keys, {"id": member["id"], **as_it_is})
        row = tx.update(tunnel_setups, row, {"keyed_at": tx.now})
    # Hosts still have the keys of a path that they were leaving. Any other is new, as no epoch comes twice.
    _head_for(tx, row, max(row["earlier"], default=row["epoch"] + 2), "The tunnels are being converted to WireGuard.")


def rotate_keys(tx: Transaction) -> None:
    (row,) = tx.find(tunnel_setups)
    if row["goal"] == CLEAR:
        raise Conflict("TunnelsNotEncrypted", "The tunnels are not encrypted. See [MIDONET] tunnel_encryption.")
    if row["earlier"]:
        obstacles = " ".join(list(_obstacles(tx, setup_of(row)))[:MOST_NAMED])
        raise Conflict("TunnelsChanging", f"The last change of the tunnels is not over. {obstacles}".strip())
    row = tx.update(tunnel_setups, row, {"keyed_at": tx.now})
    _head_for(tx, row, row["goal"] + 1, "The tunnels' keys are being rotated.")


def owe_rotation(tx: Transaction) -> None:
    """It follows any change that is under way, whose keys may have been made already."""
    (row,) = tx.find(tunnel_setups)
    tx.note(tunnel_setups, row["id"], keyed_at=_OWED)


def keyed_at(tx: Transaction) -> float | None:
    """None while a rotation is owed."""
    (row,) = tx.find(tunnel_setups)
    return None if row["keyed_at"] == _OWED else float(row["keyed_at"])


def _head_for(tx: Transaction, row: Row, goal: int, news: str) -> None:
    earlier = sorted({row["goal"], *row["earlier"]} - {goal}, reverse=True)
    tx.update(tunnel_setups, row, {"goal": goal, "earlier": earlier, "epoch": row["epoch"] + 1})
    events.record(tx, _EVENT, news)


def _obstacles(tx: Transaction, setup: TunnelSetup) -> Iterator[str]:
    """To closing the earlier paths. A host that is off is none: it takes up the goal when it is back."""
    hosts = {
        it["id"]: it for it in tx.rows(_MEMBERS) if not is_simulated(it) and (it["alive"] or not outages.outage(it))
    }
    ready = {id for id, it in hosts.items() if it["epoch"] == setup.epoch and setup.goal in keys_of(it).keys}
    for id, host in hosts.items():
        if id not in ready and not keys_of(host).keys.keys().isdisjoint(setup.earlier):
            yield f"{host['name']} {_why_not_ready(host)}."
        elif id in ready and (peers := sorted(hosts[peer]["name"] for peer in ready.intersection(host["behind"]))):
            way = f"on UDP port {wireguard_port(setup.goal)}" if setup.goal else "in the clear"
            yield f"{host['name']} has yet to reach {some_of(peers)} {way}."


def _why_not_ready(host: Row) -> str:
    if not host["alive"]:
        return "is not alive"
    if is_of_an_earlier_release(host):
        return "must be upgraded"
    if not host["condition"]["can_encrypt"]:
        return "cannot encrypt"
    return "has a problem" if host["condition"]["has_faults"] else "has yet to begin"


def _is_due(tx: Transaction) -> bool:
    (row,), days = tx.find(tunnel_setups), tx.settings.midonet.tunnel_key_days
    if row["earlier"]:
        return not any(_obstacles(tx, setup_of(row)))
    is_old: bool = days > 0 and tx.now >= row["keyed_at"] + days * _DAY
    return row["goal"] != CLEAR and (is_old or keyed_at(tx) is None)


def _advance(tx: Transaction) -> None:
    if not _is_due(tx):
        return
    (row,) = tx.find(tunnel_setups)
    if not row["earlier"]:
        rotate_keys(tx)
        return
    tx.update(tunnel_setups, row, {"earlier": []})
    for keys in tx.find(nsdb_tunnel_keys) if row["goal"] == CLEAR else ():
        tx.delete(nsdb_tunnel_keys, keys)
    events.record(
        tx, _EVENT, f"All tunnels {'are encrypted with the new keys' if row['goal'] else 'are in the clear'}."
    )


async def cycle(database: Database) -> None:
    """One of the leader's duties."""
    if await database.read(_is_due):
        await database.write(_advance)


def describe(tx: Transaction) -> Row:
    """For `status`."""
    setup = current_setup(tx)
    change = "conversion" if CLEAR in setup.paths else "rotation"
    return {
        "encryption": "wireguard" if setup.goal else "none",
        "vxlan_port": setup.vxlan_port,
        "under_way": change if setup.earlier or (setup.goal and keyed_at(tx) is None) else None,
        "waiting_for": list(_obstacles(tx, setup)) if setup.earlier else [],
    }


def in_words(tunnels: Row) -> tuple[list[str], list[str]]:
    """The faults and the warnings in what `describe` gave."""
    if not tunnels["under_way"]:
        return [], []
    waits = tunnels["waiting_for"]
    waits = [*waits[:MOST_NAMED], *[f"And {len(waits) - MOST_NAMED} more."] * (len(waits) > MOST_NAMED)]
    if (tunnels["encryption"], tunnels["under_way"]) == ("wireguard", "conversion"):
        return [" ".join(["Not all tunnels are encrypted yet.", *waits])], []
    return [], [" ".join([f"The {tunnels['under_way']} of the tunnels is not over.", *waits])]


def _rotate(tx: Transaction) -> Row:
    rotate_keys(tx)
    return {"tunnels": describe(tx)}


ROUTE = Route(
    "POST",
    "/tunnel_keys/rotate",
    lambda call: _rotate(call.tx),
    Access.ADMIN,
    "Have every host make a new WireGuard key",
)
