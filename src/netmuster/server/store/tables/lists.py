"""What keeps lists and quota checks quick."""

from sqlalchemy import BigInteger, Column, String, Table

from netmuster.extensions.server.tables import required
from netmuster.server.store.tables.base import metadata

tag_index = Table(
    "tag_index",  # Repeats every table's `tags` as rows, so that a tag finds its members.
    metadata,
    Column("table_name", String(64), primary_key=True),
    Column("tag", String(255), primary_key=True),
    Column("member_id", String(36), primary_key=True),
)

quota_counts = Table(
    "quota_counts",
    metadata,
    Column("table_name", String(64), primary_key=True),
    Column("project_id", String(255), primary_key=True),
    required("at_most", BigInteger),  # Raised by each creation, and lowered only by counting afresh.
)
