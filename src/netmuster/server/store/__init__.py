"""The database: tables, migrations, transactions and the journal."""
