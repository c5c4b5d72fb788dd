"""Run by Alembic, inside the transaction that `schema.upgrade` holds."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
