"""The table of application credentials. Change it only together with a migration; a test compares the two."""

from sqlalchemy import JSON, Boolean, Column, String, Table, Text, UniqueConstraint

from netmuster.extensions.server.history import Recorded
from netmuster.extensions.server.tables import id_column, reference, required
from netmuster.server.store.tables import metadata

application_credentials = Table(
    "application_credentials",
    metadata,
    id_column(),
    reference("user_id", "users", ondelete="CASCADE"),
    reference("project_id", "projects", ondelete="CASCADE"),
    required("name", String(255)),
    Column("description", Text),
    required("role", String(36)),  # Its roles, with spaces between. Those that they imply may be left out.
    required("secret_hash", String(255)),
    Column("expires_at", String(26)),  # In UTC, as the API spells it.
    required("unrestricted", Boolean),
    required("access_rules", JSON, default=[], server_default="[]"),
    UniqueConstraint("user_id", "name"),
    info={
        "history": Recorded(
            "application_credential",
            ("name", "description", "user_id", "project_id", "role", "expires_at", "unrestricted", "access_rules"),
            related=["user_id"],
        )
    },
)
