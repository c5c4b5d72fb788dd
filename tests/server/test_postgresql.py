"""PostgreSQL as others have set it up: its encodings, its defaults, and several hosts in one URL."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import psycopg
import pytest

from netmuster.client.waiting import wait_for
from netmuster.model.errors import NetmusterError
from netmuster.server.store import engines, schema
from netmuster.server.store.state_folder import StateFolder
from tests.conftest import migrate
from tests.support.cloud import Cloud, run_program
from tests.support.postgres import Postgres

HOSTILE = {
    "statement_timeout": "2s",
    "lock_timeout": "1",
    "idle_in_transaction_session_timeout": "1",
    "idle_session_timeout": "2s",
    "synchronous_commit": "off",
    "datestyle": "German",
    "extra_float_digits": "-10",
    "client_encoding": "LATIN1",
    "standard_conforming_strings": "off",
}


def run(postgres, *statements):
    with psycopg.connect(postgres.url(), autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)


def database_in(postgres, encoding, name):
    run(postgres, f"CREATE DATABASE {name} ENCODING '{encoding}' TEMPLATE template0")
    return postgres.url(name)


def setting(url, name):
    with engines.opened(engines.parse_url(url)) as engine, engine.connect() as connection:
        return connection.exec_driver_sql(f"SHOW {name}").scalar()


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_new_database_must_be_in_utf8(postgres, shared_sqlite, tmp_path, encoding):
    url = database_in(postgres, encoding, f"new_{encoding.lower()}")
    remedy = f"has the encoding {encoding}.*createdb --encoding UTF8"

    with closing(Cloud(tmp_path, url)) as cloud, pytest.raises(NetmusterError, match=remedy):
        cloud.start()
    copy = run_program("netmuster", "db", "copy", url, "--state-dir", shared_sqlite)

    assert (copy.returncode, f"has the encoding {encoding}" in copy.stderr) == (1, True), copy.stderr


@pytest.fixture(scope="module")
def shared_sqlite(tmp_path_factory):
    with closing(Cloud(tmp_path_factory.mktemp("sqlite"))) as cloud:
        return cloud.start().folder


@pytest.mark.slow
@pytest.mark.parametrize(("encoding", "too_much"), [("LATIN1", "网"), ("SQL_ASCII", "é" * 255)], ids=["latin", "ascii"])
def test_one_that_is_in_use_in_another_encoding_still_opens(postgres, tmp_path, monkeypatch, encoding, too_much):
    url = database_in(postgres, encoding, f"old_{encoding.lower()}")
    with monkeypatch.context() as earlier:
        earlier.setattr(schema, "check_encoding", lambda connection: None)
        migrate(engines.parse_url(url))

    with closing(Cloud(tmp_path, url)) as cloud:
        network = cloud.start().admin.create("networks", name="réseau", tags=["é"])

        assert cloud.admin.get("/networks?tags=é&name=réseau") == [network]
        refusal = cloud.admin.refused(400, "POST", "/networks", {"network": {"name": too_much}})
        assert "cannot store" in refusal["message"]


@pytest.mark.slow
@pytest.mark.parametrize("isolation", ["repeatable read", "serializable"])
def test_the_defaults_of_a_database_make_no_difference(postgres, own_database, tmp_path, isolation):
    defaults, name = HOSTILE | {"default_transaction_isolation": isolation}, own_database.rpartition("/")[2]
    run(postgres, *(f"ALTER DATABASE {name} SET {key} = '{value}'" for key, value in defaults.items()))
    with ExitStack() as stack, ThreadPoolExecutor(4) as threads:
        first, second = (stack.enter_context(closing(Cloud(tmp_path / it, own_database))).start() for it in "ab")
        second.clouds_file = first.clouds_file
        network, _ = first.admin.network_with_subnet(network={"name": "网\\"}, enable_dhcp=False)

        made = threads.map(lambda it: it.create("ports", network_id=network["id"]), [first.admin, second.admin] * 10)

        assert len({port["fixed_ips"][0]["ip_address"] for port in made}) == 20
        assert second.admin.get("/networks?name=网\\")[0]["name"] == "网\\"
        first.await_calm()
    assert [setting(own_database, key) for key in HOSTILE] == ["0", "0", "0", "0", "on", "ISO, DMY", "1", "UTF8", "on"]


@pytest.mark.slow
def test_a_time_limit_in_the_url_and_a_stricter_commit_are_kept(postgres, own_database):
    run(postgres, f"ALTER DATABASE {own_database.rpartition('/')[2]} SET synchronous_commit = remote_apply")

    assert setting(f"{own_database}?options=-cstatement_timeout%3D9s", "statement_timeout") == "9s"
    assert setting(own_database, "synchronous_commit") == "remote_apply"


@pytest.mark.parametrize(
    ("given", "hosts", "ports"),
    [
        ("me:secret@a:1,b:2/name", "a,b", "1,2"),
        ("a,b:2/name", "a,b", ",2"),
        ("[fd00::1]:1,[fd00::2]/name", "fd00::1,fd00::2", "1,"),
        ("a,b/name?port=3", "a,b", "3,3"),
        ("/name?host=a,b&port=3", "a,b", "3,3"),
        ("/name?host=a:1&host=b:2", "a,b", "1,2"),
        ("%2Frun%2Fpostgresql,b/name", "/run/postgresql,b", ","),
        ("%2Frun%2Fpostgresql/name", "/run/postgresql", None),
    ],
)
def test_hosts_are_named_as_for_libpq(given, hosts, ports):
    engine = engines.open_engine(url := engines.parse_url(f"postgresql://{given}"))
    _, options = engine.dialect.create_connect_args(url)

    assert (options["host"], options.get("port"), options["dbname"]) == (hosts, ports, "name")
    assert options.get("target_session_attrs") == ("read-write" if "," in hosts else None)
    assert engines.describe(url) == f"name on {hosts}"


@pytest.mark.parametrize(
    "given", ["a:1,b:hunter2/name", "me:hunter2,b/name", "/name?host=a,b&port=1,2,3", "/name?host=a&port=hunter2"]
)
def test_a_bad_port_is_refused_and_not_shown(given):
    with pytest.raises(NetmusterError, match="A database is named as") as refusal:
        engines.parse_url(f"postgresql://{given}")

    assert "hunter2" not in str(refusal.value)


def test_the_order_of_hosts_does_not_make_another_database(tmp_path):
    urls = (engines.parse_url(f"postgresql://{hosts}/name") for hosts in ("a:1,b:2", "b:2,a:1", "a:2,b:1"))
    one, same, other = map(StateFolder(tmp_path).place, urls)

    assert one == same != other


@pytest.mark.slow
def test_a_server_follows_the_primary_from_one_host_to_the_next_and_stays(tmp_path):
    with ExitStack() as stack:
        old = stack.enter_context(closing(Postgres(tmp_path / "old").start()))
        new = stack.enter_context(closing(Postgres(tmp_path / "new", old).start()))
        new.follow(old)
        with pytest.raises(NetmusterError, match="session is read-only"):
            setting(new.url().replace("/postgres", f",127.0.0.1:{new.port}/postgres"), "port")
        assert setting(new.url().replace("/postgres", f",127.0.0.1:{old.port}/postgres"), "port") == str(old.port)
        url = old.url().replace("/postgres", f",127.0.0.1:{new.port}/postgres?target_session_attrs=primary")
        cloud = stack.enter_context(closing(Cloud(tmp_path / "server", url))).start()
        host, before = cloud.join("a", roles="l2"), cloud.admin.create("networks")
        new.catch_up(old)

        old.close()
        new.promote()

        wait_for(lambda: cloud.admin.request("POST", "/networks", {"network": {}}).ok, "a write")
        old.start()  # It takes writes again, knowing nothing of the other.
        with ExitStack() as held:
            connections = [held.enter_context(cloud.server.database.engine.connect()) for _ in range(8)]
            assert {it.exec_driver_sql("SHOW port").scalar() for it in connections} == {str(new.port)}
        cloud.admin.create("ports", {"binding:host_id": host.name}, network_id=before["id"])
        cloud.settle()
        assert len(cloud.admin.get("/networks")) == 2
