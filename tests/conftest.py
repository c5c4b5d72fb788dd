import gc
import shutil
import sys
from contextlib import closing
from functools import cache

import pytest
from sqlalchemy.util import LRUCache

from netmuster.model.settings import Settings
from netmuster.server.api import bodies, collections
from netmuster.server.app.plugins import enabled_plugins
from netmuster.server.store import engines, schema
from netmuster.server.store.engines import file_url, open_engine, parse_url
from tests.support.cloud import Cloud
from tests.support.forks import hash_cheaply
from tests.support.lanes import in_lanes
from tests.support.postgres import Postgres

ON_BOTH_DATABASES = {"server", "services", "extensions"}


def pytest_generate_tests(metafunc):
    """The API and store tests run on PostgreSQL too."""
    if "database_kind" in metafunc.fixturenames and metafunc.definition.path.parent.name in ON_BOTH_DATABASES:
        kinds = ["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)]
        metafunc.parametrize("database_kind", kinds, indirect=True, scope="module")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Rewriting asserts is nearly half of each worker's start, so the result is kept even where bytecode is not."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", False)
        return (yield)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Each worker begins with an equal run of this list, so the order decides what runs side by side."""
    items[:] = in_lanes(items, getattr(config, "workerinput", {}).get("workercount", 1))


class CompiledStatements(LRUCache):
    """For all engines. Each has its own instance of its dialect, with which SQLAlchemy's keys begin."""

    def get(self, key, default=None):
        return super().get((key[0].name, *key[1:]), default)

    def __setitem__(self, key, value):
        super().__setitem__((key[0].name, *key[1:]), value)


@pytest.fixture(scope="session", autouse=True)
def quick_servers():
    """Hundreds start in this process. Each would hash passwords, scan modules, and make the same models and SQL."""
    gc.freeze()
    gc.set_threshold(10_000, 10, 10)
    hash_cheaply()
    model = cache(bodies.object_model)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bodies, "object_model", lambda name, fields, **how: model(name, tuple(fields), **how))
        patch.setattr(collections, "envelope", cache(collections.envelope))
        patch.setitem(engines._OPTIONS, "execution_options", {"compiled_cache": CompiledStatements(5000)})
        yield


@pytest.fixture(scope="module")
def database_kind(request):
    return getattr(request, "param", "sqlite")


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with closing(Postgres(tmp_path_factory.mktemp("postgres") / "data")) as postgres:
        yield postgres.start()


@pytest.fixture(scope="module")
def new_database(database_kind, request):
    """Gives the URL of an empty one, or None for SQLite in the state folder."""
    return request.getfixturevalue("postgres").new_database if database_kind == "postgresql" else lambda: None


@pytest.fixture(scope="session")
def migrated_database(postgres):
    """Gives the URL of one that has its tables already."""
    migrate(parse_url(template := postgres.new_database()))
    return lambda: postgres.new_database(like=template)


@pytest.fixture(scope="session")
def migrated_folder(tmp_path_factory):
    """A state folder to copy, with nothing but a SQLite file that has its tables already."""
    migrate(file_url((folder := tmp_path_factory.mktemp("migrated")) / "netmuster.db"))
    return folder


def migrate(url):
    engine = open_engine(url)
    schema.upgrade(engine, enabled_plugins(Settings()))
    engine.dispose()


@pytest.fixture
def own_database(postgres, migrated_database):
    """It ends with the test. Left to pile up, they take minutes to delete."""
    yield (url := migrated_database())
    postgres.drop_database(url)


@pytest.fixture
def cloud(tmp_path, database_kind, request):
    """A server of the test's own, with default settings."""
    database = request.getfixturevalue("own_database") if database_kind == "postgresql" else None
    yield from serve(tmp_path / "server", database, request)


@pytest.fixture(scope="module")
def shared_cloud(tmp_path_factory, database_kind, request):
    """One server for a whole module, for tables of cases that do not disturb each other."""
    database = request.getfixturevalue("migrated_database")() if database_kind == "postgresql" else None
    yield from serve(tmp_path_factory.mktemp("shared") / "server", database, request)


def serve(folder, database, request):
    if database is None:
        shutil.copytree(request.getfixturevalue("migrated_folder"), folder)
    with closing(Cloud(folder, database)) as cloud:
        yield cloud.start()
