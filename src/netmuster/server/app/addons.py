"""What an add-on has left in the database, and its removal. Neither needs its package."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlalchemy import MetaData, Text, cast, column, func, inspect, select, table

from netmuster.extensions.loading import built_in
from netmuster.extensions.server.collection import Resource
from netmuster.extensions.server.notifications import notifications
from netmuster.extensions.server.plugin import Alias, ServicePlugin
from netmuster.extensions.server.routes import Access, Call, Route
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.entries import installed
from netmuster.model.errors import Conflict, InvalidInput, NotFound
from netmuster.model.settings import Settings
from netmuster.server.api.query import boolean
from netmuster.server.app import plugins
from netmuster.server.app.requirements import EarlierRelease
from netmuster.server.store import events, schema
from netmuster.server.store.tables import (
    agents,
    bindings,
    handovers,
    ports,
    quota_counts,
    servers,
    tag_index,
    troubles,
    workloads,
)

_REQUIRED = cast(ports.c.required_extensions, Text)
_REQUIRING = select(ports.c.id, ports.c.required_extensions).where(_REQUIRED != "[]")
_REQUIREMENTS = select(_REQUIRED.label("names"), func.count().label("count")).group_by(_REQUIRED)
_AGENTS = select(agents.c.host, agents.c.configurations).where(~agents.c.deleted)
_KINDS = select(notifications.c.kind, func.count().label("count")).group_by(notifications.c.kind)
_WORK = select(workloads.c.id).union(select(ports.c.work_id).where(ports.c.work_id.is_not(None)))


@dataclass(frozen=True, slots=True)
class Data:
    """Tables and kinds of stored value, each with its number of rows."""

    tables: dict[str, int]
    values: dict[str, int]


class Addons:
    """An add-on goes by one name: that of its service plugin, of its agent extension, or of both."""

    def __init__(
        self, settings: Settings, loaded: Sequence[ServicePlugin], present: Callable[[], Collection[str]]
    ) -> None:
        """`present` gives the run ids of the servers that are."""
        self._settings, self._present = settings, present
        self._loaded = {plugin.name: plugin for plugin in loaded}
        self._built_in = {name for plugin in loaded for name in plugin.built_in_requirements}
        self._running = {*self._loaded, *(settings.default.service_plugins or ())}  # An entry's name may differ.

    def plugin(self) -> ServicePlugin:
        alias = Alias("netmuster-addons", "Add-ons", "Service plugins and agent extensions, and their removal.")
        return ServicePlugin("addons", aliases=[alias], routes=self._routes(), fields=[EarlierRelease(self._built_in)])

    def faults(self, tx: Transaction) -> list[str]:
        """A list in `service_plugins` that leaves out the firewall, say, takes its rules from the hosts."""
        if not (off := installed(plugins.GROUP).keys() - self._loaded.keys()):
            return []
        required = _requirements(tx)
        return [
            f"Ports that require {name}, whose plugin is switched off: {required[name]}. "
            f"Add it to service_plugins, or run `netmuster addon remove {name}`."
            for name in sorted(off & required.keys())
        ]

    def _routes(self) -> list[Route]:
        one, consents = "/addons/{name}", ("open_ports", "drop_data", "also")
        return [
            Route("GET", "/addons", self._list, Access.ADMIN, "List service plugins and agent extensions"),
            Route(
                "GET", one, self._show, Access.ADMIN, "Show what removing an add-on would change", parameters=("also",)
            ),
            Route("DELETE", one, self._remove, Access.ADMIN, "Remove an add-on", 204, parameters=consents),
        ]

    @cached_property
    def _known(self) -> dict[str, ServicePlugin]:
        return {plugin.name: plugin for plugin in plugins.loadable(self._settings, but=self._running)} | self._loaded

    def _list(self, call: Call) -> Row:
        return {"addons": list(self._summaries(call.tx).values())}

    def _summaries(self, tx: Transaction, *more: str) -> dict[str, Row]:
        required = _requirements(tx)
        hosts: dict[str, set[str]] = {}
        for agent in tx.rows(_AGENTS):
            for name in agent["configurations"].get("extensions") or ():
                hosts.setdefault(name, set()).add(agent["host"])
        versions, entries = _versions(tx), installed(plugins.GROUP)
        return {
            name: {
                "name": name,
                "plugin": "loaded" if name in self._running else "off" if name in entries else "not installed",
                "version": versions.get(name),
                "hosts": sorted(hosts.get(name, ())),
                "required_by": required[name],
            }
            for name in sorted({*required, *hosts, *versions, *entries, *more} - self._built_in)
        }

    def _summary(self, call: Call) -> Row:
        """Unclaimed data may be all that is left of one, so any name will do with `also`."""
        if (name := call.path["name"]) in self._built_in:
            raise NotFound(
                "AddonNotFound",
                f"{name} is no add-on, but a part of netmuster. Upgrade any host that shuts ports for lack of it.",
            )
        if summary := self._summaries(call.tx, *([name] if "also" in call.query else [])).get(name):
            return summary
        _, unclaimed = self._data(call.tx, name)
        strays = ", ".join([*unclaimed.tables, *unclaimed.values])
        hint = f" Name what it has left with --also, among: {strays}." if strays else ""
        raise NotFound("AddonNotFound", f"Nothing is known of an add-on named {name}.{hint}")

    def _show(self, call: Call) -> Row:
        tx, summary = call.tx, self._summary(call)
        own, unclaimed = self._data(tx, summary["name"])
        work = self._work(tx, summary["name"], own.tables)
        found = {
            "ports": _requiring(tx, summary["name"]),
            "tables": own.tables,
            "values": own.values,
            "work": work,
            "service_ports": [port["id"] for id in work for port in tx.find(ports, work_id=id)],
            "unclaimed": {"tables": unclaimed.tables, "values": unclaimed.values},
        }
        return {"addon": summary | found}

    def _remove(self, call: Call) -> None:
        tx, name = call.tx, self._summary(call)["name"]
        opens, drops = (boolean(call.query.get(key, ["false"])[-1]) for key in ("open_ports", "drop_data"))
        also, requiring = call.query.get("also", []), _requiring(tx, name)
        if not (opens or drops) or (also and not drops):
            raise InvalidInput("Give open_ports, drop_data or both. `also` goes with drop_data.")
        self._refuse_if_loaded(tx, name)
        if requiring and not opens:
            raise Conflict(
                "AddonInUse",
                f"Ports that require {name}: {len(requiring)}. Without its data they may pass what it stops now, "
                "so give --open-ports too.",
            )
        for id in requiring:
            tx.require_extension(id, name, False)
        if requiring:
            events.record(tx, "action", f"The extension {name} is no longer required. Ports opened: {len(requiring)}.")
        if drops:
            self._drop(tx, name, also)

    def _refuse_if_loaded(self, tx: Transaction, name: str) -> None:
        present = self._present()
        where = [it["origin"] for it in tx.find(servers) if it["run_id"] in present and name in it["plugins"]]
        if where or name in self._running:
            raise Conflict(
                "AddonInUse",
                f"The plugin {name} is loaded by the server at {' and '.join(where) or 'this address'}. "
                "Take it out of service_plugins, and restart the servers.",
            )

    def _drop(self, tx: Transaction, name: str, also: Collection[str]) -> None:
        own, unclaimed = self._data(tx, name)
        if strays := set(also).difference(own.tables, own.values, unclaimed.tables, unclaimed.values):
            raise InvalidInput(f"{min(strays)} is not an unclaimed table or kind of value.")
        tables = {*own.tables, *unclaimed.tables.keys() & also}
        kinds = {*own.values, *unclaimed.values.keys() & also}
        if name in schema.plugin_versions(tx.connection):
            if unclaimed.tables and not tables:
                raise Conflict(
                    "AddonTablesUnknown",
                    f"No package that is installed says which tables belong to {name}. "
                    f"Name them with --also, among: {', '.join(unclaimed.tables)}.",
                )
            tables.add(schema.version_table(name))
        _refuse_if_referred_to(tx, tables)
        for id in self._work(tx, name, tables):
            _forget_work(tx, id)
        for row in (row for kind in kinds for row in tx.find(notifications, kind=kind)):
            tx.delete(notifications, row)
        for index in (tag_index, quota_counts):
            tx.execute(index.delete().where(index.c.table_name.in_(tables)))
        (found := MetaData()).reflect(tx.connection, only=sorted(tables))
        found.drop_all(tx.connection, [found.tables[each] for each in tables])
        if tables or kinds:
            events.record(tx, "action", f"The data of {name} was dropped: {', '.join(sorted(tables | kinds))}.")

    def _data(self, tx: Transaction, name: str) -> tuple[Data, Data]:
        """What is sure to be its own, and what nothing that is installed answers for."""
        made = schema.tables_by_line(tx.connection, schema.lines_of(self._known.values()))
        present = {it for it in inspect(tx.connection).get_table_names() if not it.startswith(schema.CORE)}
        own_tables = present.intersection(made.get(schema.version_table(name), ()))
        stray_tables = present.difference(*made.values())

        stored = {row["kind"]: row["count"] for row in tx.rows(_KINDS)}
        owners = {each.name: plugin.name for plugin in self._known.values() for each in plugin.collections}
        entries = installed(plugins.GROUP)
        outsiders = {*entries, *_versions(tx)}.difference(built_in(entries))
        # A value does not say who stored it, but only an add-on does that.
        sole = name if outsiders == {name} else None
        own = {kind: count for kind, count in stored.items() if owners.get(kind, sole) == name}
        strays = {kind: stored[kind] for kind in sorted(stored.keys() - owners.keys() - own.keys())}
        return Data(_counted(tx, own_tables), own), Data(_counted(tx, stray_tables), strays)

    def _work(self, tx: Transaction, name: str, tables: Collection[str]) -> list[str]:
        """The ids of the work that has its rows in these tables. Another's work may have lent its id to such a row."""
        others = [plugin for plugin in self._known.values() if plugin.name != name]
        resources = {work.resource for plugin in others for work in plugin.work}
        placed = (it for plugin in others for it in plugin.collections if it.name in resources)
        theirs = [it.table.name for it in placed if isinstance(it, Resource)]
        return sorted(set(_ids(tx, tables)).intersection(tx.execute(_WORK).scalars()).difference(_ids(tx, theirs)))


def _versions(tx: Transaction) -> dict[str, str]:
    """A feature that every server has is no add-on, although it may have migrations of its own."""
    permanent = built_in(installed(plugins.PERMANENT_GROUP))
    return {name: it for name, it in schema.plugin_versions(tx.connection).items() if name not in permanent}


def _requirements(tx: Transaction) -> Counter[str]:
    counts = Counter[str]()
    for alike in tx.rows(_REQUIREMENTS):
        counts.update(dict.fromkeys(json.loads(alike["names"]), alike["count"]))
    return counts


def _requiring(tx: Transaction, name: str) -> list[str]:
    return sorted(port["id"] for port in tx.rows(_REQUIRING) if name in port["required_extensions"])


def _counted(tx: Transaction, names: Collection[str]) -> dict[str, int]:
    return {name: tx.execute(select(func.count()).select_from(table(name))).scalar() for name in sorted(names)}


def _ids(tx: Transaction, names: Collection[str]) -> Iterator[str]:
    database = inspect(tx.connection)
    for name in filter(database.has_table, names):
        if any(each["name"] == "id" for each in database.get_columns(name)):
            yield from tx.execute(select(table(name, column("id")))).scalars()


def _refuse_if_referred_to(tx: Transaction, tables: Collection[str]) -> None:
    """SQLite would cascade into the table that stays, or leave it referring to nothing."""
    for (_, name), keys in inspect(tx.connection).get_multi_foreign_keys().items():
        for referred in (key["referred_table"] for key in keys):
            if referred in tables and name not in tables:
                raise Conflict(
                    "AddonInUse",
                    f"The table {name} refers to {referred}. Remove its add-on first, or name it with --also.",
                )


def _forget_work(tx: Transaction, id: str) -> None:
    for own, key in ((ports, "work_id"), (handovers, "resource_id"), (bindings, "resource_id"), (troubles, "id")):
        for row in tx.find(own, **{key: id}):
            tx.delete(own, row)
    for row in tx.find(workloads, id=id):
        tx.delete(workloads, row)
