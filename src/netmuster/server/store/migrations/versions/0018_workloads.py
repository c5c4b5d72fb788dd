"""Ports' inactive bindings, and the access rules of application credentials."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.add_column("ports", sa.Column("inactive_bindings", sa.JSON(none_as_null=True)))
    op.add_column("application_credentials", sa.Column("access_rules", sa.JSON(), nullable=False, server_default="[]"))
