"""The quotas' tables. Change them only together with a migration; a test compares the two."""

from sqlalchemy import JSON, String, Table

from netmuster.extensions.server import Recorded, Row, id_column, new_metadata, required

metadata = new_metadata()
BOUNDS = "at most"  # The one key of `limits` that names no quota. See bounds.py.


def _without_bounds(row: Row) -> Row | None:
    limits = {name: limit for name, limit in row["limits"].items() if name != BOUNDS}
    return row | {"limits": limits} if limits else None


project_quotas = Table(
    "project_quotas",
    metadata,
    id_column(),
    required("project_id", String(255), unique=True),
    required("limits", JSON),  # By the quota's name, and only those that were set.
    info={
        "history": Recorded(
            "quota",
            ["limits"],
            id_key="project_id",
            project_key="project_id",
            view=_without_bounds,
            unset={"limits": {}},
        )
    },
)

held_addresses = Table(
    "held_addresses",
    metadata,
    id_column(),
    required("remnant_id", String(36), index=True),
    required("host_id", String(36)),
    required("network_id", String(36)),
    required("address", String(15)),
    required("project_id", String(255), index=True),
    required("quota", String(32)),
)
