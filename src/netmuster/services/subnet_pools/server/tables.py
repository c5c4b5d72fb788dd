"""The tables of pools and scopes. Change them only together with a migration; a test compares the two."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, ForeignKey, Index, Integer, String, Table

from netmuster.extensions.server import id_column, new_metadata, owned_columns, reference, required, standard_columns

DIGITS = 39  # Of the largest IPv6 address. Addresses are stored as numbers of this width, so that they sort as text.

metadata = new_metadata()

scopes = Table(
    "address_scopes",
    metadata,
    *owned_columns(),
    required("name", String(255), index=True),
    required("ip_version", Integer),
    required("shared", Boolean, index=True),
)

pools = Table(
    "subnetpools",
    metadata,
    *standard_columns(),
    required("name", String(255), index=True),
    required("ip_version", Integer),
    required("prefixes", JSON),
    required("min_prefixlen", Integer),
    required("default_prefixlen", Integer),
    required("max_prefixlen", Integer),
    Column("default_quota", BigInteger),
    required("shared", Boolean, index=True),
    required("is_default", Boolean, index=True),
    reference("address_scope_id", "address_scopes", nullable=True),
)

allocations = Table(
    "subnetpool_allocations",
    metadata,
    id_column(),  # The subnet's, as are the project, the network and the length.
    Column("pool_id", String(36), ForeignKey("subnetpools.id"), nullable=False),
    required("project_id", String(255)),
    required("network_id", String(36), index=True),
    required("prefixlen", Integer),
    Index("ix_subnetpool_allocations_usage", "pool_id", "project_id", "prefixlen"),
)

# Each longest run of a pool's addresses that no subnet has.
gaps = Table(
    "subnetpool_gaps",
    metadata,
    id_column(),
    Column("pool_id", String(36), ForeignKey("subnetpools.id"), nullable=False),
    required("start", String(DIGITS)),
    required("stop", String(DIGITS)),  # The first address after it.
    required("room", Integer),  # The host bits of the largest subnet that fits.
    Index("ix_subnetpool_gaps_place", "pool_id", "start"),
    Index("ix_subnetpool_gaps_room", "pool_id", "room", "start"),
)

# The prefixes of the pools that are in a scope, where an index finds an overlap.
claims = Table(
    "address_scope_claims",
    metadata,
    id_column(),
    Column("scope_id", String(36), ForeignKey("address_scopes.id"), nullable=False),
    reference("pool_id", "subnetpools"),
    required("start", String(DIGITS)),
    required("stop", String(DIGITS)),
    Index("ix_address_scope_claims_place", "scope_id", "start"),
)


def stored(address: int) -> str:
    return f"{address:0{DIGITS}}"
