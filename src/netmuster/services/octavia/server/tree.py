"""A load balancer's row, with those of all its parts."""

from collections import defaultdict
from collections.abc import Iterable
from operator import itemgetter

from netmuster.extensions.server import Row, Transaction
from netmuster.services.octavia.server.tables import listeners, members, monitors, policies, pools, rules


class Tree:
    def __init__(self, tx: Transaction, balancer: Row) -> None:
        self.balancer = balancer
        self.listeners, self.pools, self.members, self.monitors, self.policies, self.rules = (
            sorted(tx.find(table, loadbalancer_id=balancer["id"]), key=itemgetter("created_at", "id"))
            for table in (listeners, pools, members, monitors, policies, rules)
        )
        self.pool = {each["id"]: each for each in self.pools}
        self.monitor_of = {each["pool_id"]: each for each in self.monitors}
        self.members_of = _by("pool_id", self.members)
        self.policies_of = _by("listener_id", sorted(self.policies, key=itemgetter("position")))
        self.rules_of = _by("l7policy_id", self.rules)

    @property
    def addresses(self) -> tuple[str, ...]:
        return self.balancer["vip_address"], *(each["ip_address"] for each in self.balancer["additional_vips"])

    def pools_of(self, listener: Row) -> list[Row]:
        """Its default pool, and those of its policies."""
        ids = listener["default_pool_id"], *(each["redirect_pool_id"] for each in self.policies_of[listener["id"]])
        return [self.pool[id] for id in dict.fromkeys(ids) if id]

    def speaks_http(self, listener: Row) -> bool:
        """A TCP listener does if its pool is for HTTP."""
        return any(each["protocol"] == "HTTP" for each in (listener, *self.pools_of(listener)))


def _by(key: str, rows: Iterable[Row]) -> defaultdict[str, list[Row]]:
    groups = defaultdict[str, list[Row]](list)
    for row in rows:
        groups[row[key]].append(row)
    return groups
