"""The trace's tables. Change them only together with a migration; a test compares the two."""

from sqlalchemy import JSON, Column, Float, Integer, String, Table

from netmuster.extensions.server import Recorded, Row, id_column, new_metadata, required

metadata = new_metadata()


def _as_probe(row: Row) -> Row | None:
    """The history names it after its packet."""
    if not row["plan"]:
        return None
    return row | {"name": row["answer"]["hops"][0]["packet"], "port_id": row["plan"]["probe"]["port_id"]}


live_traces = Table(
    "live_traces",  # A row lasts for a few minutes.
    metadata,
    id_column(),
    required("project_id", String(255), index=True),
    required("user_id", String(255)),
    required("began_at", Float),
    required("epoch", Integer),  # Its round.
    Column("due_at", Float),  # When that is over at the latest. Null once the trace is done.
    required("plan", JSON),
    required("reports", JSON),  # By host.
    required("answer", JSON),
    info={"history": Recorded("probe", ["port_id"], project_key="project_id", related=["port_id"], view=_as_probe)},
)

pairs = Table(
    "trace_address_pairs",
    metadata,
    Column("prefix", String(49), primary_key=True),
    Column("port_id", String(36), primary_key=True, index=True),
)
