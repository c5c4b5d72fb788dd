"""GET .../{id}/drops, for each collection that a plugin's `DropCause` names."""

from collections.abc import Sequence
from functools import partial

from netmuster.extensions.server.collection import Resource
from netmuster.extensions.server.drops import DropCause
from netmuster.extensions.server.plugin import Alias, ServicePlugin
from netmuster.extensions.server.routes import Access, Call, Route
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import NetmusterError, NotAllowed
from netmuster.server.app.drop_reports import DropReports
from netmuster.server.store.tables import drop_counts

_NOTHING = {"rule_id": None, "packets": 0, "bytes": 0, "updated_at": None}


def drops_plugin(plugins: Sequence[ServicePlugin]) -> ServicePlugin:
    causes = [cause for plugin in plugins for cause in plugin.drop_causes]
    resources = {it.name: it for plugin in plugins for it in plugin.collections if isinstance(it, Resource)}
    counted = {cause.resource: (_of_resource, "resource_id") for cause in causes}
    counted |= {cause.rules: (_of_rule, "rule_id") for cause in causes if cause.rules}
    if unknown := counted.keys() - resources.keys():
        raise NetmusterError(f"A plugin counts the drops of {min(unknown)}, which is no collection.")
    return ServicePlugin(
        "drops",
        aliases=[Alias("netmuster-drops", "Drop counters", "What was dropped at each port, and by each rule.")],
        routes=[
            Route(
                "GET",
                f"{resources[name].path}/{{id}}/drops",
                partial(show, causes, name),
                Access.READER,
                f"Count the packets dropped for a {name.replace('_', ' ')}",
            )
            for name, (show, _) in counted.items()
        ],
        watchers=[(resources[name].table.name, partial(_forget, key)) for name, (_, key) in counted.items()],
        host_calls=[DropReports({cause.name: cause for cause in causes}).call()],
    )


def _of_resource(causes: Sequence[DropCause], resource: str, call: Call) -> Row:
    row = call.tx.load(resource, call.path["id"])
    if not call.tx.caller.owns(row):
        raise NotAllowed(f"Only the project of a {resource.replace('_', ' ')} may see what it has dropped.")
    stored, drops = call.tx.find(drop_counts, resource_id=row["id"]), []
    for cause in (each for each in causes if each.resource == resource):
        for direction in cause.directions:
            key = {"cause": cause.name, "direction": direction, "resource_id": row["id"]}
            by_rule = {None: key | _NOTHING} | {it["rule_id"]: it for it in stored if key.items() <= it.items()}
            drops += [_view(cause, by_rule[id]) for id in sorted(by_rule, key=lambda id: (id is None, id))]
    return _with_totals(drops)


def _of_rule(causes: Sequence[DropCause], resource: str, call: Call) -> Row:
    """A rule may be shared, so each project sees only what it has dropped in that project's own things."""
    tx, by_name = call.tx, {cause.name: cause for cause in causes if cause.rules == resource}
    stored = tx.find(drop_counts, rule_id=tx.load(resource, call.path["id"])["id"])
    drops = [
        _view(cause, row)
        for row in sorted(stored, key=lambda it: (it["resource_id"], it["direction"]))
        if (cause := by_name.get(row["cause"]))
        and any(map(tx.caller.owns, tx.find(tx.table(cause.resource), id=row["resource_id"])))
    ]
    return _with_totals(drops)


def _view(cause: DropCause, row: Row) -> Row:
    ids = {f"{cause.resource}_id": row["resource_id"]} | ({f"{cause.rules}_id": row["rule_id"]} if cause.rules else {})
    return ids | {key: row[key] for key in ("cause", "direction", "packets", "bytes", "updated_at")}


def _with_totals(drops: list[Row]) -> Row:
    return {"drops": drops} | {key: sum(each[key] for each in drops) for key in ("packets", "bytes")}


def _forget(key: str, tx: Transaction, before: Row | None, after: Row | None) -> None:
    if before and after is None:
        for row in tx.find(drop_counts, **{key: before["id"]}):
            tx.delete(drop_counts, row)
