"""A host follows its ports, they follow their groups, and those the addresses of the remotes that their rules name."""

from collections.abc import Iterable, Iterator

from sqlalchemy import bindparam

from netmuster.extensions.server import Dependency, Include, Item, Publisher, Row, Transaction, port_topic
from netmuster.services.security_groups.model import Addresses, Group, PortGroups
from netmuster.services.security_groups.server import matching
from netmuster.services.security_groups.server.tables import address_groups, filtered_ports, groups, rules

_RULES = rules.select().where(rules.c.security_group_id == bindparam("group")).order_by(rules.c.position)


def _port(tx: Transaction, row: Row) -> Iterator[Item | Include]:
    topic = port_topic(id := row["id"])
    yield Item(topic, PortGroups(id, tuple(row["group_ids"])))
    own = _spelled(each["ip_address"] for each in (*row["fixed_ips"], *row["allowed_address_pairs"]))
    for group_id in row["group_ids"]:
        yield Include(topic, _group_topic(group_id))
        # Or one pair of 0.0.0.0/0 would open, to everyone, whatever the group's owner has opened to its members.
        addresses = tuple(it for it in own if "/" not in it) if group_id in row["foreign_group_ids"] else own
        yield Item(_addresses_topic(group_id), Addresses(f"{group_id}/{id}", group_id, addresses))


def _group(tx: Transaction, row: Row) -> Iterator[Item | Include]:
    topic, its = _group_topic(row["id"]), tuple(map(matching.meaning, tx.rows(_RULES, group=row["id"])))
    yield Item(topic, Group(row["id"], row["stateful"], its))
    for remote_id in dict.fromkeys(rule.remote_id for rule in its if rule.remote_id):
        yield Include(topic, _addresses_topic(remote_id))


def _address_group(tx: Transaction, row: Row) -> Iterator[Item]:
    yield Item(_addresses_topic(row["id"]), Addresses(row["id"], row["id"], _spelled(row["addresses"])))


def _spelled(addresses: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(it.removesuffix("/128" if ":" in it else "/32") for it in addresses))


def _group_topic(group_id: str) -> str:
    return f"security_group/{group_id}"


def _addresses_topic(remote_id: str) -> str:
    return f"remote_addresses/{remote_id}"


PUBLISHERS = (
    Publisher(PortGroups.kind, filtered_ports, _port),
    Publisher(Group.kind, groups, _group, [Dependency(rules, "security_group_id")]),
    Publisher("address_group", address_groups, _address_group),
)
