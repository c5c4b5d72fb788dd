"""Monitors can ask in HTTP/1.1, for a host name."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("lb_health_monitors", sa.Column("http_version", sa.Double(), nullable=False, server_default="1.0"))
    op.add_column("lb_health_monitors", sa.Column("domain_name", sa.String(255), nullable=True))
