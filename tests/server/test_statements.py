"""A statement goes through SQLAlchemy the first time, and straight to SQLite after that. The answers must agree."""

import pytest
from sqlalchemy import JSON, Boolean, Column, Integer, MetaData, String, Table, bindparam, func, select
from sqlalchemy.exc import IntegrityError, StatementError

from netmuster.extensions.server.statements import run
from netmuster.server.store.engines import file_url, open_engine, writing

things = Table(
    "things",
    MetaData(),
    Column("id", String, primary_key=True),
    Column("binding:host", String),
    Column("is_up", Boolean),
    Column("size", Integer, default=7),
    Column("details", JSON),
)
ROWS = [
    {"id": "a", "binding:host": "it's ü", "is_up": True, "size": 0, "details": {"list": [1, None]}},
    {"id": "b", "binding:host": None, "is_up": False, "size": 2**40, "details": "5"},
    {"id": "c", "binding:host": "", "is_up": None, "size": None, "details": None},
]
INSERT = things.insert()


@pytest.fixture
def connection(tmp_path):
    engine = open_engine(file_url(tmp_path / "things.db"))
    things.metadata.create_all(engine)
    with writing(engine) as connection:
        for row in ROWS:
            run(connection, INSERT, row)
        yield connection
    engine.dispose()


@pytest.mark.parametrize(
    ("statement", "parameters", "expected"),
    [
        (things.select(), {}, ROWS),
        (things.select().where(things.c.is_up == bindparam("up")), {"up": False}, ROWS[1:2]),
        (things.select().where(things.c.id > "a").limit(1), {}, ROWS[1:2]),
        (things.select().where(things.c.id.in_(["a", "c"])), {}, ROWS[::2]),
        (things.select().where(things.c.id.in_(bindparam("ids", expanding=True))), {"ids": ["b"]}, ROWS[1:2]),
        (
            select((func.count() > bindparam("least")).label("enough")).select_from(things),
            {"least": 2},
            [{"enough": True}],
        ),
    ],
)
def test_each_run_gives_the_same_values_and_types(connection, statement, parameters, expected):
    assert [repr(run(connection, statement, parameters)) for _ in range(3)] == [repr(expected)] * 3


def test_one_statement_may_be_given_different_columns(connection):
    update = things.update().where(things.c.id == bindparam("_id"))

    for changes in ({"size": 1}, {"size": 2}, {"details": [True]}, {"is_up": False, "size": 3}):
        run(connection, update, {"_id": "a", **changes})
    run(connection, INSERT, {"id": "d"})

    changed, *others, new = run(connection, things.select(), {})
    assert (changed, others) == (ROWS[0] | {"details": [True], "is_up": False, "size": 3}, ROWS[1:])
    assert new["size"] == 7


def test_errors_are_sqlalchemys_and_repeat_no_value(connection):
    by_id = things.select().where(things.c.id == bindparam("wanted"))
    for _ in range(3):
        with pytest.raises(IntegrityError) as refused:
            run(connection, INSERT, ROWS[0] | {"binding:host": "a secret"})
        assert "secret" not in str(refused.value)
        with pytest.raises(StatementError, match="wanted"):
            run(connection, by_id, {})
