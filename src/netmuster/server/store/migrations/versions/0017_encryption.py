"""Encrypted tunnels. A zone that exists stays in the clear, since its guests' MTU leaves no room for more."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    setups = op.create_table(
        "tunnel_setups",
        sa.Column("id", sa.String(36), nullable=False),
        sa.Column("vxlan_port", sa.Integer(), nullable=False),
        sa.Column("goal", sa.Integer(), nullable=False),
        sa.Column("earlier", sa.JSON(), nullable=False),
        sa.Column("epoch", sa.Integer(), nullable=False),
        sa.Column("keyed_at", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_tunnel_setups"),
    )
    op.create_table(
        "nsdb_tunnel_keys",
        sa.Column("id", sa.String(36), nullable=False),
        sa.Column("public_keys", sa.JSON(), nullable=False),
        sa.Column("epoch", sa.Integer(), nullable=False),
        sa.Column("behind", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_nsdb_tunnel_keys"),
    )
    in_the_clear = {"vxlan_port": 4789, "goal": 0, "earlier": [], "epoch": 0, "keyed_at": 0}
    for id in op.get_bind().execute(sa.text("SELECT id FROM tunnel_zones")).scalars().all():
        op.execute(setups.insert().values(id=id, **in_the_clear))
