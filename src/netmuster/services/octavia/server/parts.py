"""What Octavia's collections have in common: each write is a change to one whole load balancer."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import ClassVar

import msgspec
from sqlalchemy import Table

from netmuster.extensions.server import InvalidInput, Resource, Row, Transaction
from netmuster.services.octavia.server import coherence, ports, statuses
from netmuster.services.octavia.server.design import design
from netmuster.services.octavia.server.tables import loadbalancers, pools
from netmuster.services.octavia.server.tree import Tree


@contextmanager
def changing(tx: Transaction, id: str) -> Iterator[None]:
    """However many parts are written inside, the load balancer is checked and sent to its hosts once, at the end."""
    if id in (under_way := tx.memo(_under_way)):
        yield
        return
    under_way.add(id)
    try:
        yield
    finally:
        under_way.remove(id)
    if row := tx.first(loadbalancers, id=id):
        _conclude(tx, Tree(tx, row))


def _under_way(tx: Transaction) -> set[str]:
    return set()


def _conclude(tx: Transaction, tree: Tree) -> None:
    coherence.check(tree)
    it, has_new_ports = tree.balancer, ports.reach_members(tx, tree)
    digest = sha256(msgspec.json.encode(msgspec.structs.replace(design(tree), epoch=0))).hexdigest()
    if digest != it["digest"] or has_new_ports:
        statuses.await_host(tx, it["id"], digest=digest)
    else:
        statuses.restate(tx, tree)
        if not it["findings"].get("has_earlier_connections") and it["applied_epoch"] == it["epoch"]:
            ports.release_unused(tx, tree)
    if has_new_ports or not it["digest"]:
        tx.registry.scheduler.settle(tx, "loadbalancer", it["id"])


class OctaviaResource(Resource):
    default_order = ("created_at",)

    @property
    def path(self) -> str:
        return f"/lbaas/{self.plural}"

    def complete(self, tx: Transaction, rows: list[Row]) -> None:
        super().complete(tx, rows)
        for row in rows:
            row |= {key: row[key].removesuffix("Z") for key in ("created_at", "updated_at")}  # As clients parse them.
            row |= {key: usual for key, usual in self.defaults.items() if key not in row}  # What is not built.


class Part(OctaviaResource):
    """A part of a load balancer, in whose project it is."""

    whole: ClassVar[tuple[str, str]]  # The collection that it is made in, and the key that names the member of that.

    def balancer_id(self, tx: Transaction, given: Row) -> str:
        name, key = self.whole
        found = tx.load(name, given[key])
        return str(found.get("loadbalancer_id", found["id"]))

    def project_of(self, tx: Transaction, given: Row) -> str:
        return str(tx.get(loadbalancers, self.balancer_id(tx, given))["project_id"])

    def create(self, tx: Transaction, values: Row) -> Row:
        with changing(tx, id := self.balancer_id(tx, values)):
            return self.add(tx, values | {"loadbalancer_id": id})

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        with changing(tx, row["loadbalancer_id"]):
            changes = self.revised(tx, row, changes)
            if any(row[key] != changes[key] for key in changes.keys() & row.keys()):
                tx.update(self.table, row, changes | {"provisioning_status": statuses.pending(row)})

    def delete(self, tx: Transaction, row: Row) -> None:
        with changing(tx, row["loadbalancer_id"]):
            self.discard(tx, row)

    @abstractmethod
    def add(self, tx: Transaction, values: Row) -> Row:
        """Store it, and any parts that were given with it."""

    def revised(self, tx: Transaction, row: Row, changes: Row) -> Row:
        """The columns to change."""
        return changes

    def discard(self, tx: Transaction, row: Row) -> None:
        tx.delete(self.table, row)


def references(ids: Iterable[str]) -> list[Row]:
    return [{"id": id} for id in dict.fromkeys(ids)]


def delete_all(tx: Transaction, table: Table, **equal: object) -> None:
    for row in tx.find(table, **equal):
        tx.delete(table, row)


def check_own_pool(tx: Transaction, balancer_id: str, pool_id: str | None) -> None:
    if pool_id and not tx.find(pools, id=pool_id, loadbalancer_id=balancer_id):
        tx.load("loadbalancer_pool", pool_id)
        raise InvalidInput(f"Pool {pool_id} belongs to another load balancer.")
