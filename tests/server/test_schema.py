import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from netmuster.model.errors import NetmusterError
from netmuster.model.settings import Settings
from netmuster.server.app.plugins import enabled_plugins
from netmuster.server.store import schema
from netmuster.server.store.engines import file_url, open_engine, parse_url
from tests.support.declared import declared_tables


@pytest.fixture
def engine(tmp_path, new_database):
    engine = open_engine(parse_url(url) if (url := new_database()) else file_url(tmp_path / "netmuster.db"))
    schema.upgrade(engine, enabled_plugins(Settings()))
    yield engine
    engine.dispose()


def test_the_migrations_build_the_declared_tables(engine):
    with engine.connect() as connection:
        options = {"include_name": lambda name, *_: not (name or "").startswith("alembic_version")}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), declared_tables()) == []


def test_a_database_of_a_newer_release_is_refused(engine):
    with engine.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = 'future'")

    with pytest.raises(NetmusterError, match="newer release"):
        schema.upgrade(engine, [])
