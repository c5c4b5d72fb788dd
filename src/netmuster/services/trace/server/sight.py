"""What a trace's caller may know. Everything that an answer names passes through here."""

from dataclasses import replace
from shlex import quote

from netmuster.extensions.server import Caller, Resource, Row, Thing, Transaction, is_service_port

FOREIGN = Thing("other_project", None, None, "something of another project's")


class Sight:
    def __init__(self, tx: Transaction, caller: Caller) -> None:
        self._tx, self._caller = tx, caller
        self.is_admin = caller.is_admin
        self._served: dict[str, tuple[str, Row] | None] = {}

    def thing(self, resource: str, row: Row, title: str | None = None) -> Thing:
        collection = self._tx.registry.collections[resource]
        if resource == "port" and (served := self.served_by(row)):
            return self._service_port(row, *served)
        noun = collection.in_words
        if not collection.allows(self._tx, self._caller, "see", row):
            return self._as_of(resource, row, replace(FOREIGN, title=f"another project's {noun}"))
        title = title or f"{noun} {row.get('name') or row['id']}"
        return self._as_of(resource, row, self._seen(collection.json_name, row, title))

    def _seen(self, type: str, row: Row, title: str) -> Thing:
        is_others = self.is_admin and row.get("project_id") not in (None, "", self._caller.project_id)
        option = f" --project {quote(row['project_id'])}" if is_others else ""
        name, is_yours = row.get("name") or None, self._caller.owns(row)
        return Thing(type, row["id"], name, title, is_yours, for_project=option)

    def _as_of(self, resource: str, row: Row, thing: Thing) -> Thing:
        collection = self._tx.registry.collections[resource]
        is_journalled = isinstance(collection, Resource) and "task" in collection.table.info
        return replace(thing, changed_at=row.get("updated_at"), published_as=row["id"] if is_journalled else None)

    def _service_port(self, port: Row, resource: str, row: Row) -> Thing:
        work = self.thing(resource, row)
        title = "a DHCP port" if resource == "network" else f"the port of {work}"
        if work.id and self._tx.registry.collections["port"].allows(self._tx, self._caller, "see", port):
            return self._as_of("port", port, self._seen("port", port, title))
        return self._as_of("port", port, replace(work, title=title, is_yours=False))  # As a gateway has no project.

    def served_by(self, port: Row) -> tuple[str, Row] | None:
        """For a service port, the collection and the row of what it is there for, unless that plugin is off."""
        if not is_service_port(port):
            return None
        if (id := port["work_id"]) not in self._served:
            names = (*self._tx.registry.scheduler.work, "floatingip")
            found = ((name, row) for name in names for row in self._tx.find(self._tx.table(name), id=id))
            self._served[id] = next(found, None)
        return self._served[id]

    def owns(self, port: Row) -> bool:
        """A router's port is the router's project's, whoever made it."""
        served = self.served_by(port)
        return self._caller.owns(served[1] if served else port)

    def owns_network(self, network_id: str) -> bool:
        return self._caller.owns(self._tx.load("network", network_id))
