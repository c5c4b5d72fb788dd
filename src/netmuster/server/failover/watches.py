"""Who probes whom, and what standbys and their witnesses are told of each other."""

from collections.abc import Iterator, Mapping, Sequence

from netmuster.extensions.server.publisher import Dependency, Publisher
from netmuster.extensions.server.publishing import Include, Item, host_topic, member_topic
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.grants import MemberKey, Panel, Standby, Witness
from netmuster.model.wanted import Watch
from netmuster.scheduler.ring import panels, watch_lists
from netmuster.scheduler.verdicts import MemberState
from netmuster.server.store.tables import bindings, nsdb_hosts, tunnel_zone_hosts, watches


def set_watches(tx: Transaction, members: Sequence[MemberState], addresses: Mapping[str, str]) -> None:
    """A host that is not alive keeps its list: it may be probing still, and will know who answered when it returns."""
    lists, samples, mtu = watch_lists(members), panels(members), tx.settings.default.global_physnet_mtu
    stored = {row["id"]: row for row in tx.find(watches)}
    for id in stored.keys() - addresses.keys():
        tx.delete(watches, stored[id])
    for id, hosts in lists.items():
        row = {"id": id, "hosts": {it: addresses[it] for it in hosts}, "panel": samples[id], "mtu": mtu}
        if id not in stored:
            tx.insert(watches, row)
        elif row != stored[id]:
            tx.update(watches, row, row)


def _watch(tx: Transaction, row: Row) -> Iterator[Item | Include]:
    id, own = row["id"], host_topic(row["id"])
    yield Item(own, Watch(id, row["hosts"], row["mtu"]))
    yield Item(own, Panel(id, tuple(row["panel"])))
    for other in {*row["hosts"], *row["panel"]}:
        yield Include(own, member_topic(other))
        yield Include(host_topic(other), member_topic(id))
    for watched in row["hosts"]:
        yield Item(_witnesses_of(watched), Witness(f"{id}@{watched}", id, watched))
        yield Include(_witnesses_of(watched), member_topic(id))
        yield Include(own, _standbys_of(watched))


def _backing(tx: Transaction, row: Row) -> Iterator[Include]:
    if standby := row["standby_host_id"]:
        yield Include(host_topic(standby), _witnesses_of(row["host_id"]))
        yield Include(_standbys_of(row["host_id"]), member_topic(standby))
        yield Include(_standbys_of(row["host_id"]), _standing_of(standby))


def _credentials(tx: Transaction, membership: Row) -> Iterator[Item]:
    if host := tx.first(nsdb_hosts, id=membership["host_id"]):
        yield Item(member_topic(host["id"]), MemberKey(host["id"], bytes.fromhex(host["public_key"])))
        if host["alive"]:
            yield Item(_standing_of(host["id"]), Standby(host["id"]))


def _membership_of(tx: Transaction, host: Row) -> list[str]:
    return [each["id"] for each in tx.find(tunnel_zone_hosts, host_id=host["id"])]


def _witnesses_of(host_id: str) -> str:
    return f"witnesses/{host_id}"


def _standbys_of(host_id: str) -> str:
    return f"standbys/{host_id}"


def _standing_of(host_id: str) -> str:
    return f"standing/{host_id}"


PUBLISHERS = (
    Publisher("watch", watches, _watch),
    Publisher("backing", bindings, _backing),
    Publisher(
        "member_key", tunnel_zone_hosts, _credentials, [Dependency(nsdb_hosts, _membership_of, ("public_key", "alive"))]
    ),
)
