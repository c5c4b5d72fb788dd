"""The usual templates, and groups for the ports that exist, such that none of their traffic stops."""

import time
import uuid
from itertools import product
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_Row = dict[str, Any]
_WAYS = list(product(("egress", "ingress"), (4, 6)))
_OPEN = "Allows everything, as ports did before the upgrade. Take a port out of it to have its other groups decide."


def upgrade() -> None:
    connection, metadata = op.get_bind(), sa.MetaData()
    names = "security_groups", "security_group_rules", "security_group_ports", "security_group_members", "ports"
    groups, rules, filtered, members, ports = (sa.Table(name, metadata, autoload_with=connection) for name in names)
    templates = sa.Table("default_security_group_rules", metadata, autoload_with=connection)
    connection.execute(templates.insert(), [_template(*way) for way in _WAYS])

    is_filtered = ports.c.port_security_enabled & ports.c.work_id.is_(None)
    projects = connection.scalars(sa.select(ports.c.project_id).where(is_filtered).distinct()).all()
    if not projects:
        return
    pairs = [
        (_group(id, "default", "Default security group", 0b1100), _group(id, "open-at-upgrade", _OPEN, 0b1111))
        for id in projects
    ]
    made = [group for pair in pairs for group in pair]
    connection.execute(groups.insert(), made)
    connection.execute(rules.insert(), [_rule(group, n, *way) for group in made for n, way in enumerate(_WAYS, 1)])

    of_project = sa.select(
        ports.c.id,
        sa.bindparam("ids", type_=sa.JSON),
        sa.literal([], sa.JSON),
        ports.c.fixed_ips,
        ports.c.allowed_address_pairs,
    ).where(is_filtered, ports.c.project_id == sa.bindparam("project"))
    connection.execute(
        filtered.insert().from_select(filtered.c.keys(), of_project),
        [{"project": pair[0]["project_id"], "ids": sorted(group["id"] for group in pair)} for pair in pairs],
    )
    joined = sa.select(groups.c.id, ports.c.id).join_from(groups, ports, groups.c.project_id == ports.c.project_id)
    in_order = joined.where(is_filtered).order_by(groups.c.id, ports.c.id)
    connection.execute(members.insert().from_select(members.c.keys(), in_order))


def _match(direction: str, version: int, remote: str | None) -> _Row:
    signature = f"{direction} {version} * * * {remote or '*'}"
    return {"direction": direction, "ethertype": f"IPv{version}", "remote_group_id": remote, "signature": signature}


def _template(direction: str, version: int) -> _Row:
    return _match(direction, version, "PARENT" if direction == "ingress" else None) | {
        "id": str(uuid.uuid5(uuid.NAMESPACE_OID, f"{direction} {version}")),
        "description": f"Legacy default SG rule for {direction} traffic",  # Clients know them by Neutron's words.
        "used_in_default_sg": True,
        "used_in_non_default_sg": direction == "egress",
    }


def _standard(project_id: str, description: str) -> _Row:
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    own = {"id": str(uuid.uuid4()), "project_id": project_id, "description": description}
    return own | {"tags": [], "created_at": now, "updated_at": now, "revision_number": 1}


def _group(project_id: str, name: str, description: str, open_ways: int) -> _Row:
    return _standard(project_id, description) | {"name": name, "stateful": True, "open_ways": open_ways}


def _rule(group: _Row, position: int, direction: str, version: int) -> _Row:
    is_default = group["name"] == "default"
    match = _match(direction, version, group["id"] if is_default and direction == "ingress" else None)
    place = {"security_group_id": group["id"], "position": position, "belongs_to_default_sg": is_default}
    return _standard(group["project_id"], "") | match | place
