import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from netmuster.lab.processes import free_port
from netmuster.model.wanted import Network
from tests.support.cloud import Cloud, run_program
from tests.support.declared import features_tables
from tests.support.inhabited import contents, inhabit

pytestmark = pytest.mark.slow

PATIENT = {"default": {"agent_down_time": 600}}
EMPTY_AT_REST = {"live_traces", "placement_syncs", "security_group_reviews"}


def db(cloud, *arguments, fails=False):
    settings = cloud.folder.with_suffix(".conf")
    settings.write_text(f"[database]\nconnection = {cloud.database or ''}\n")
    done = run_program("netmuster", "db", *arguments, "--state-dir", cloud.folder, "--config-file", settings)
    assert done.returncode == fails, done.stderr
    assert "Traceback" not in done.stderr
    return done.stderr


def test_a_backup_taken_under_writes_opens_whole_on_a_new_machine(cloud, tmp_path, new_database):
    cloud.join("a")
    network_id, backup = inhabit(cloud)["networks"], tmp_path / "backup.db"
    before = contents(cloud.admin)
    with ThreadPoolExecutor(1) as pool:
        taking = pool.submit(db, cloud, "backup", backup)
        while not taking.done():
            ports = cloud.admin.expect(201, "POST", "/ports", {"ports": [{"network_id": network_id}] * 2})["ports"]
            cloud.admin.delete("ports", ports[0]["id"])
            cloud.admin.delete("ports", ports[1]["id"])
        taking.result()
    cloud.stop()

    with closing(Cloud(tmp_path / "new", new_database())) as new:
        new.url = cloud.url
        db(new, "restore", backup)
        after = contents(new.start().admin)
        passing = [after["ports"].pop(id) for id in after["ports"].keys() - before["ports"].keys()]
        assert after == before
        assert all(len(port["fixed_ips"]) == 1 for port in passing)
        assert cloud.member.get("/networks"), "a token from before still works"
        assert (new.folder / "ca.pem").read_text() == (cloud.folder / "ca.pem").read_text()
    assert backup.stat().st_mode & 0o077 == 0


def test_a_host_that_is_ahead_of_a_restored_database_goes_back(cloud, tmp_path):
    host, backup = cloud.join("a"), tmp_path / "backup.db"
    kept, _ = cloud.admin.network_with_subnet()
    db(cloud, "backup", backup)
    cloud.admin.network_with_subnet()
    cloud.admin.delete("networks", kept["id"])
    cloud.settle()
    assert "is using" in db(cloud, "restore", backup, "--force", fails=True)
    cloud.stop()
    assert "--force" in db(cloud, "restore", backup, fails=True)

    db(cloud, "restore", backup, "--force")
    cloud.start()
    later, _ = cloud.admin.network_with_subnet()
    cloud.settle()

    assert host.wanted(Network).keys() == {kept["id"], later["id"]}
    assert "The database was restored from backup.db." in str(cloud.admin.get("/events"))


def test_a_database_in_use_is_not_restored_over_from_another_state_folder(cloud, tmp_path):
    db(cloud, "backup", backup := tmp_path / "backup.db")
    url = cloud.database or f"sqlite:///{cloud.folder}/netmuster.db"
    (settings := tmp_path / "other.conf").write_text(f"[database]\nconnection = {url}\n")

    elsewhere = "--state-dir", tmp_path / "other", "--config-file", settings
    done = run_program("netmuster", "db", "restore", backup, "--force", *elsewhere)

    assert done.returncode == 1
    assert "is using" in done.stderr


def test_a_copy_into_postgresql_serves_the_same(cloud, postgres):
    cloud.join("a")
    inhabit(cloud)
    before, url = contents(cloud.admin), postgres.new_database()
    cloud.stop()

    db(cloud, "copy", url)
    cloud.database = url
    db(cloud, "upgrade")
    cloud.start().settle()

    assert contents(cloud.admin) == before
    cloud.join("b")
    cloud.admin.network_with_subnet()
    cloud.await_calm()


def test_every_row_of_every_feature_comes_through_a_backup_and_a_copy(cloud, tmp_path, new_database):
    def stored(cloud):
        def read(tx):
            return {it.name: tx.rows(it.select().order_by(*it.primary_key)) for it in features_tables()}

        return cloud.call(cloud.server.database.read(read))

    nova_is_away = {"auth_type": "admin_token", "token": "t", "endpoint": f"http://127.0.0.1:{free_port()}"}
    host, ids = cloud.start(**PATIENT, nova=nova_is_away).join("a"), inhabit(cloud)
    own = {"network": "scoped", "name": "job", "guest": "job", "device_owner": "host:tap"}
    host.simulated.link.calls("make_port", own).result()
    cloud.member.update("ports", ids["ports"], device_owner="compute:nova", device_id=ids["ports"])
    cloud.settle()
    host.die()
    cloud.member.delete("floatingips", ids["floatingips"])  # Its address is now held back.
    before = stored(cloud.start(**PATIENT))
    db(cloud, "backup", backup := tmp_path / "backup.db")

    with closing(Cloud(tmp_path / "new", new_database())) as new:
        db(new, "restore", backup)
        db(new, "copy", url := new_database() or f"sqlite:///{tmp_path / 'copy.db'}")
        new.database = url
        assert stored(new.start(**PATIENT)) == before
    assert {name for name, rows in before.items() if not rows} == EMPTY_AT_REST, "Add one to `inhabit`."


def test_what_is_not_a_backup_or_is_from_a_newer_release_changes_nothing(cloud, tmp_path):
    inhabit(cloud)
    before, newer, junk = contents(cloud.admin), tmp_path / "newer.db", tmp_path / "notes.txt"
    db(cloud, "backup", newer)
    assert "exists" in db(cloud, "backup", newer, fails=True)
    with closing(sqlite3.connect(newer)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'future'")
    junk.write_text("Not a database.\n" * 99)
    cloud.stop()

    assert "newer release" in db(cloud, "restore", newer, "--force", fails=True)
    assert "not a database" in db(cloud, "restore", junk, "--force", fails=True)
    assert contents(cloud.start().admin) == before

    untouched = newer.read_bytes()
    cloud.database = f"sqlite:///{newer}"
    assert "newer release" in db(cloud, "upgrade", fails=True)
    assert newer.read_bytes() == untouched
