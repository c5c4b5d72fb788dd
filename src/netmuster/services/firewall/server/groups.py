"""Firewall groups: two policies, and the router ports that they guard."""

from contextlib import suppress
from typing import Annotated

from pydantic import Field
from sqlalchemy import select

from netmuster.extensions.server import Attribute, Conflict, Row, Transaction, grouped, writable
from netmuster.extensions.server.values import NULL_IS_EMPTY, Uuid
from netmuster.services.firewall.server.enforcement import POLICY_KEYS, apply_group, lift
from netmuster.services.firewall.server.parts import COMMON, Part, check_sharing
from netmuster.services.firewall.server.tables import groups, guarded_ports, policies
from netmuster.services.routers.model import INTERFACE_OWNER

_DEFAULT = "default"
_PORTS = select(*guarded_ports.c["group_id", "id", "status", "status_description"]).order_by(guarded_ports.c.position)
_WORST_FIRST = ("ERROR", "DOWN", "PENDING_CREATE", "PENDING_UPDATE")


class Groups(Part):
    name = "firewall_group"
    table = groups
    attributes = (
        *COMMON,
        *(writable(key, Uuid | None, None) for key in POLICY_KEYS),
        writable("ports", Annotated[list[Uuid], Field(max_length=1000), NULL_IS_EMPTY], []),
        writable("admin_state_up", bool, True),
        Attribute("status"),
        Attribute("status_description", str | None, secret=True),
    )

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        guarded = grouped(tx, _PORTS, [row["id"] for row in rows])
        ports = tx.table("port")
        failed = select(ports.c.id, ports.c.status_description).where(ports.c.status == "ERROR")
        shut = grouped(tx, failed, (id for held in guarded.values() for id, *_ in held))
        for row in rows:
            row["ports"] = [id for id, *_ in guarded[row["id"]]]
            reasons = {status: reason for _, status, reason in guarded[row["id"]]}
            reasons.update(("ERROR", reason) for id in row["ports"] for reason in shut[id])
            applied = "INACTIVE" if not reasons else "ACTIVE" if row["admin_state_up"] else "DOWN"
            row["status"] = next((status for status in _WORST_FIRST if status in reasons), applied)
            row["status_description"] = reasons.get(row["status"])

    def lacks_defaults(self, tx: Transaction, project_id: str) -> bool:
        return not tx.find(groups, name=_DEFAULT, project_id=project_id)

    def make_defaults(self, tx: Transaction, project_id: str) -> None:
        """Each project has a default group, which lets connections out and none in, and starts with no ports."""
        owner = {"project_id": project_id}
        chosen = {}
        for key, direction, action in zip(POLICY_KEYS, ("ingress", "egress"), ("deny", "allow"), strict=True):
            name = f"{_DEFAULT} {direction}"
            versions = ({"name": f"{name} ipv{n}", "ip_version": n, "action": action} for n in (4, 6))
            with tx.elevated():
                rule_ids = [tx.create("firewall_rule", owner | rule)["id"] for rule in versions]
                chosen[key] = tx.create("firewall_policy", owner | {"name": name, "firewall_rules": rule_ids})["id"]
        tx.insert(groups, self.defaults | owner | chosen | {"name": _DEFAULT, "description": "Default firewall group"})

    def on_project_change(self, tx: Transaction, before: Row | None, after: Row | None) -> None:
        """Nobody asked for the default group and its parts, so they go with their project."""
        if before is None or after is not None:
            return
        made = [f"{_DEFAULT} {direction}" for direction in ("ingress", "egress")]
        for resource, names in (
            ("firewall_group", [_DEFAULT]),
            ("firewall_policy", made),
            ("firewall_rule", [f"{name} ipv{n}" for name in made for n in (4, 6)]),
        ):
            for row in tx.find(tx.table(resource), project_id=before["id"]):
                if row["name"] in names:
                    with suppress(Conflict):  # It is in use, so it stays and the project's deletion is refused.
                        tx.remove(resource, row["id"])

    def create(self, tx: Transaction, values: Row) -> Row:
        if values["name"] == _DEFAULT:
            raise _reserved()
        group = tx.insert(groups, self.defaults | {"project_id": values["project_id"], "name": values["name"]})
        self.update(tx, group, values)
        return group

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        if (row["name"] == _DEFAULT) != (changes.get("name", row["name"]) == _DEFAULT):
            raise _reserved()
        for key in POLICY_KEYS:
            if changes.get(key):
                tx.load("firewall_policy", changes[key])
        group = tx.update(groups, row, changes)
        used = (tx.get(policies, group[key]) for key in POLICY_KEYS if group[key])
        check_sharing(tx, self.name, group, "firewall_policy", used)
        if "ports" in changes:
            self._set_ports(tx, group, list(dict.fromkeys(changes["ports"])))
        if changes.keys() - {"name", "description", "shared"}:
            apply_group(tx, group["id"])

    def delete(self, tx: Transaction, row: Row) -> None:
        if row["name"] == _DEFAULT and not tx.caller.is_admin:
            raise _reserved()
        if tx.find(guarded_ports, group_id=row["id"]):
            raise Conflict("FirewallGroupInUse", f"Firewall group {row['id']} still guards ports. Take them out first.")
        tx.delete(groups, row)

    def _set_ports(self, tx: Transaction, group: Row, port_ids: list[str]) -> None:
        held = {each["id"]: each for each in tx.find(guarded_ports, group_id=group["id"])}
        for id in held.keys() - port_ids:
            lift(tx, held[id])
        for position, id in enumerate(port_ids):
            if id in held:
                tx.note(guarded_ports, id, position=position)
            else:
                _check_port(tx, group, tx.load("port", id))
                tx.insert(guarded_ports, {"id": id, "group_id": group["id"], "position": position})


def _check_port(tx: Transaction, group: Row, port: Row) -> None:
    if not port["work_id"] or port["device_owner"] != INTERFACE_OWNER:
        raise Conflict("FirewallGroupPortInvalid", f"Port {port['id']} is not an interface of a router.")
    if port["project_id"] != group["project_id"] and not tx.caller.is_admin:
        raise Conflict("FirewallGroupPortInvalidProject", f"Port {port['id']} belongs to another project.")
    if other := tx.first(guarded_ports, id=port["id"]):
        raise Conflict("FirewallGroupPortInUse", f"Port {port['id']} is already in the group {other['group_id']}.")


def _reserved() -> Conflict:
    message = f"Each project has one firewall group named {_DEFAULT}, which cannot be created, renamed or deleted."
    return Conflict("FirewallGroupDefaultAlreadyExists", message)
