"""A state folder knows its database, and keeps its passwords."""

import os
import shutil
from contextlib import ExitStack, closing

import pytest
import yaml

from netmuster.server.store import engines, tables
from tests.support.cloud import Cloud
from tests.support.commands import offline, refusal
from tests.support.ownership import act_as_root

pytestmark = pytest.mark.slow


@pytest.fixture
def new_cloud(tmp_path):
    with ExitStack() as stack:
        yield lambda name, database=None: stack.enter_context(closing(Cloud(tmp_path / name, database)))


def serves(cloud, database):
    """The names of the networks there."""
    cloud.database = database
    return sorted(network["name"] for network in cloud.start().rows(tables.networks))


def assert_refused(cloud, database, cause):
    """By the server and by every command, none of which may touch the folder."""
    cloud.stop()
    backup, files = cloud.folder.with_name("refused.db"), kept_files(cloud)
    assert cause in refusal(serves, cloud, database)
    for command in [
        ("db", "backup", backup),
        ("db", "upgrade"),
        ("db", "copy", f"sqlite:///{backup}"),
        ("admin", "reset-password"),
    ]:
        assert cause in refusal(offline, cloud.folder, database, *command)
    assert not backup.exists()
    assert kept_files(cloud) == files


def kept_files(cloud):
    return {it.name: it.read_bytes() for it in cloud.folder.iterdir() if it.suffix in (".yaml", ".pem", ".json", ".db")}


def forget_records(cloud, *databases):
    """As the first release leaves a folder and its databases."""
    cloud.stop()
    (cloud.folder / "database.json").unlink()
    for url in databases:
        with engines.opened(engines.parse_url(url)) as engine, engines.writing(engine) as connection:
            connection.execute(tables.secrets.delete().where(tables.secrets.c.id.in_(["stamp", "moved_to"])))


def test_what_a_copy_leaves_behind_is_refused_until_it_is_adopted(new_cloud, postgres, tmp_path):
    cloud, url, backup = new_cloud("a").start(), postgres.new_database(), tmp_path / "backup.db"
    cloud.admin.create("networks", name="old")
    assert "is using" in refusal(offline, cloud.folder, None, "db", "copy", url)
    cloud.stop()
    offline(cloud.folder, None, "db", "copy", url)

    assert_refused(cloud, None, "left behind")
    assert serves(cloud, url) == ["old"]
    cloud.admin.create("networks", name="new")
    offline(cloud.folder, url, "db", "backup", backup)
    assert_refused(cloud, None, "left behind")
    left = cloud.folder / "netmuster.db"
    assert "left behind" in refusal(serves, new_cloud("b"), f"sqlite:///{left}")
    assert "left behind" in refusal(offline, cloud.folder, url, "db", "restore", left, "--force")
    assert "not in use" in refusal(offline, cloud.folder, None, "db", "restore", backup, "--force")
    assert serves(cloud, url) == ["new", "old"]

    cloud.stop()
    offline(cloud.folder, None, "db", "adopt")
    assert serves(cloud, None) == ["old"]
    assert_refused(cloud, url, "older copy")


def test_each_server_follows_its_postgresql_and_takes_no_other(new_cloud, postgres, migrated_database, tmp_path):
    url, backup = migrated_database(), tmp_path / "backup.db"
    first, second, stranger = new_cloud("a", url).start(), new_cloud("b", url).start(), migrated_database()
    first.admin.create("networks", name="kept")
    offline(first.folder, url, "db", "backup", backup)
    first.stop()
    assert "is using" in refusal(offline, first.folder, url, "db", "copy", postgres.new_database())
    second.stop()
    stale = postgres.new_database(like=url)
    new_cloud("c", stranger).start().stop()

    elsewhere = url.replace("@127.0.0.1", ":changed@localhost")
    assert serves(first, elsewhere) == serves(second, elsewhere) == ["kept"]
    for cloud in (first, second):
        assert_refused(cloud, None, "does not exist")
        assert_refused(cloud, postgres.new_database(), "is empty")
        assert_refused(cloud, stranger, "another fleet's")
        assert_refused(cloud, stale, "older copy")
    assert "another fleet's" in refusal(offline, first.folder, stranger, "db", "restore", backup, "--force")

    restored, copied = postgres.new_database(), postgres.new_database()
    offline(first.folder, restored, "db", "restore", backup)
    assert serves(second, restored) == ["kept"]
    second.stop()
    offline(first.folder, restored, "db", "copy", copied)
    assert_refused(second, restored, "left behind")
    assert serves(second, copied) == serves(first, copied) == ["kept"]


def test_a_file_may_move_but_its_backup_does_not_pass_for_it(new_cloud, tmp_path):
    cloud, backup, moved = new_cloud("a").start(), tmp_path / "backup.db", tmp_path / "moved.db"
    cloud.admin.create("networks", name="kept")
    offline(cloud.folder, None, "db", "backup", backup)
    assert_refused(cloud, f"sqlite:///{backup}", "older copy")

    cloud.folder = cloud.folder.rename(tmp_path / "renamed")
    assert serves(cloud, None) == ["kept"]
    cloud.stop()
    shutil.copy(cloud.folder / "netmuster.db", moved)
    assert serves(cloud, f"sqlite:///{moved}") == ["kept"]
    assert_refused(cloud, None, "older copy")

    moved.unlink()
    assert_refused(cloud, f"sqlite:///{moved}", "db restore")
    offline(cloud.folder, f"sqlite:///{moved}", "db", "restore", backup)
    assert serves(cloud, f"sqlite:///{moved}") == ["kept"]


def test_a_folder_without_a_record_is_known_by_its_certificates(new_cloud, tmp_path):
    cloud, live = new_cloud("a").start(), f"sqlite:///{tmp_path}/live.db"
    own = cloud.folder / "netmuster.db"
    new_cloud("b").start().stop()
    cloud.admin.create("networks", name="old")
    forget_records(cloud, f"sqlite:///{own}")

    assert_refused(cloud, f"sqlite:///{tmp_path}/b/netmuster.db", "another fleet's")
    assert_refused(cloud, live, "does not exist")
    (cloud.folder / "ca.pem").touch()  # As after `cp -r`.
    assert serves(cloud, None) == ["old"]

    cloud.stop()
    offline(cloud.folder, None, "db", "copy", live)
    serves(cloud, live)
    cloud.admin.create("networks", name="new")
    forget_records(cloud, live, f"sqlite:///{own}")
    os.utime(own, (own.stat().st_mtime - 600,) * 2)  # The copy was made a while before the last start.

    assert_refused(cloud, None, "older copy")
    assert serves(cloud, live) == ["new", "old"]
    assert_refused(cloud, None, "older copy")


def test_a_damaged_record_is_mended_by_adopting(new_cloud):
    cloud = new_cloud("a").start()
    (cloud.folder / "database.json").write_text("{")

    assert_refused(cloud, None, "db adopt")
    offline(cloud.folder, None, "db", "adopt")
    assert serves(cloud, None) == []


def test_no_password_is_lost_when_clouds_yaml_is_replaced(new_cloud, tmp_path):
    cloud, backup, seen = new_cloud("a").start(), tmp_path / "backup.db", set()

    def passwords(*paths):
        return {it["auth"]["password"] for path in paths for it in yaml.safe_load(path.read_text())["clouds"].values()}

    offline(cloud.folder, None, "db", "backup", backup)
    for _ in range(2):
        cloud.stop()
        seen |= passwords(cloud.clouds_file)
        (cloud.folder / "netmuster.db").unlink()
        offline(cloud.folder, None, "db", "adopt")
        cloud.start().stop()
        seen |= passwords(cloud.clouds_file)
        offline(cloud.folder, None, "admin", "reset-password")
        seen |= passwords(cloud.clouds_file)
        offline(cloud.folder, None, "db", "restore", backup, "--force")

    assert len(seen) == 8
    assert passwords(*cloud.folder.glob("clouds.*")) == seen
    assert cloud.start().admin.get("/hosts") == []
    assert [path.name for path in cloud.folder.iterdir() if path.stat().st_mode & 0o077] == []


def test_what_root_writes_goes_to_the_folders_owner(new_cloud, tmp_path, monkeypatch):
    act_as_root(monkeypatch)
    cloud, backup, folder = new_cloud("a").start(), tmp_path / "backup.db", tmp_path / "unit"
    offline(cloud.folder, None, "db", "backup", backup)
    folder.mkdir(0o700)
    os.chown(folder, 61234, 61234)

    for database, *command in [
        (None, "db", "restore", backup),
        (None, "admin", "reset-password"),
        (None, "db", "restore", backup, "--force"),
        (None, "db", "backup", tmp_path / "second.db"),
        (None, "db", "copy", f"sqlite:///{tmp_path}/outside.db"),
        (None, "db", "adopt"),
        (None, "db", "upgrade"),
    ]:
        offline(folder, database, *command)
        assert {it.name: it.stat().st_uid for it in folder.iterdir() if it.stat().st_uid != 61234} == {}, command
    assert (tmp_path / "outside.db").stat().st_uid == 61234

    assert "older copy" in refusal(offline, folder, f"sqlite:///{backup}", "db", "upgrade")
    assert backup.stat().st_uid == (tmp_path / "second.db").stat().st_uid == 0
    new_cloud("unit").start().stop()
    assert [it.name for it in folder.iterdir() if it.stat().st_uid != 61234] == []
