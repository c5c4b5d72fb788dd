"""A port's rules are derived from the tables, so the copies that were stored for the hosts go."""

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.execute("DELETE FROM notifications WHERE kind = 'port_firewall'")
