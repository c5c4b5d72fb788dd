"""Pools that are given inside a load balancer, a listener or a policy: in full once, and by name anywhere else."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from netmuster.extensions.server import REQUIRED, InvalidInput, Row, Transaction
from netmuster.services.octavia.server.fields import nested
from netmuster.services.octavia.server.pools import Pools

_NEEDED = ("protocol", "lb_algorithm")
NestedPool = nested(
    "Pool",
    [replace(it, default=None) if it.default is REQUIRED else it for it in Pools.attributes],
    "loadbalancer_id",
    "listener_id",
)


def make_pools(tx: Transaction, balancer_id: str, pools: Sequence[Row], listeners: Sequence[Row]) -> None:
    """Creates them, and puts their ids in the listeners and their policies, in place."""
    named: dict[str, tuple[Row, str]] = {}

    def id_of(pool: Row) -> str:
        first, id = named.get(name := pool.get("name", ""), (pool, ""))
        if pool not in (first, {"name": name}):
            raise InvalidInput(f"Two different pools are named '{name}'.")
        if not id:
            if lacking := [key for key in _NEEDED if key not in pool]:
                raise InvalidInput(
                    f"The pool '{name}' needs {' and '.join(lacking)}, here or elsewhere in the request."
                )
            id = tx.create(Pools.name, pool | {"loadbalancer_id": balancer_id})["id"]
            named.update({name: (pool, id)} if name else {})
        return id

    for pool in pools:
        id_of(pool)
    for user, key in sorted(_users(listeners), key=lambda it: it[0][it[1]].keys() == {"name"}):  # Mere names last.
        if user.get(f"{key}_id"):
            raise InvalidInput(f"Give either {key} or {key}_id.")
        user[f"{key}_id"] = id_of(user.pop(key))


def _users(listeners: Sequence[Row]) -> Iterator[tuple[Row, str]]:
    for listener in listeners:
        yield from [(listener, "default_pool")] * bool(listener.get("default_pool"))
        yield from ((it, "redirect_pool") for it in listener.get("l7policies", ()) if it.get("redirect_pool"))
