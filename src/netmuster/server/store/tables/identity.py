"""Projects, users, and what they log in with."""

from sqlalchemy import JSON, Boolean, Column, Float, Integer, LargeBinary, String, Table, Text, UniqueConstraint

from netmuster.extensions.server.history import Recorded
from netmuster.extensions.server.tables import id_column, reference, required
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.server.store.tables.base import metadata

secrets = Table("secrets", metadata, id_column(), required("value", LargeBinary))
projects = Table(
    "projects",
    metadata,
    id_column(),
    required("name", String(255), unique=True),
    Column("description", Text),
    required("enabled", Boolean, default=True),
    required("tags", JSON, default=[], server_default="[]"),
    required("options", JSON, default={}, server_default="{}"),
    required("properties", JSON, default={}, server_default="{}"),  # Keys of the caller's own, as Keystone keeps them.
    info={
        "history": Recorded(
            "project", ("name", "description", "enabled", "tags", "options"), {"properties": "properties"}
        )
    },
)
users = Table(
    "users",
    metadata,
    id_column(),
    required("name", String(255), unique=True),
    Column("description", Text),
    required("enabled", Boolean, default=True),
    Column("email", String(255)),
    Column("default_project_id", String(255)),
    Column("password_hash", String(255)),
    required("options", JSON, default={}, server_default="{}"),
    required("properties", JSON, default={}, server_default="{}"),
    required("token_serial", Integer, default=0, server_default="0"),  # In each token. Each loss of access raises it.
    required("oldest_serial", Integer, default=0, server_default="0"),  # Tokens with a lower one have ended.
    info={
        "history": Recorded(
            "user",
            ("name", "description", "enabled", "email", "default_project_id", "options"),
            {"password_hash": "password", "properties": "properties"},
        )
    },
)


def _name_of_assignment(tx: Transaction, row: Row) -> str:
    return f"{row['role']} for {tx.get(users, row['user_id'])['name']} in {tx.get(projects, row['project_id'])['name']}"


role_assignments = Table(
    "role_assignments",
    metadata,
    id_column(),
    reference("user_id", "users", ondelete="CASCADE"),
    reference("project_id", "projects", ondelete="CASCADE"),
    required("role", String(36)),
    required("oldest_serial", Integer, default=0, server_default="0"),  # It counts for no token with a lower one.
    UniqueConstraint("user_id", "project_id", "role"),
    info={
        "history": Recorded(
            "role_assignment",
            ("user_id", "project_id", "role"),
            related=("user_id", "project_id"),
            name=_name_of_assignment,
        )
    },
)

revoked_tokens = Table(
    "revoked_tokens",
    metadata,
    id_column(),  # The token's audit id.
    reference("user_id", "users", ondelete="CASCADE"),
    required("expiry", Float, index=True),
)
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
