"""A damaged backup is named as such, and the database stays as it was."""

import random
import sqlite3
from contextlib import closing

import pytest

from tests.support.cloud import Cloud
from tests.support.commands import offline, refusal
from tests.support.inhabited import contents, inhabit

pytestmark = pytest.mark.slow

PAGE = 4096
WITHOUT_CHECKSUM = "DELETE FROM backup_files WHERE name = 'sha256';"


@pytest.fixture(scope="module")
def sound(tmp_path_factory, new_database):
    """A stopped server, and the bytes of a backup from before its last change."""
    folder = tmp_path_factory.mktemp("sound")
    with closing(Cloud(folder / "server", new_database())) as cloud:
        inhabit(cloud.start())
        offline(cloud.folder, cloud.database, "db", "backup", folder / "backup.db")
        cloud.admin.create("networks", name="newer")
        before = contents(cloud.admin)
        cloud.stop()
        files = {name: (cloud.folder / name).read_bytes() for name in ("clouds.yaml", "database.json")}
        yield cloud, (folder / "backup.db").read_bytes()
        assert {name: (cloud.folder / name).read_bytes() for name in files} == files
        assert contents(cloud.start().admin) == before


def edited(path, content, script):
    path.write_bytes(content)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path.read_bytes()


def assert_blamed(cloud, path, content):
    path.write_bytes(content)
    error = refusal(offline, cloud.folder, cloud.database, "db", "restore", path, "--force")
    assert f"The backup {path} is damaged" in error
    assert "\n" not in error
    assert "PRIVATE KEY" not in error


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE ports SET allowed_address_pairs = '[{\"ip'",
        "UPDATE networks SET name = CAST(x'ff41' AS TEXT)",
        "UPDATE networks SET mtu = 'large'",
        "UPDATE secrets SET value = CAST(value AS TEXT)",
        "UPDATE secrets SET value = substr(value, 99) WHERE id = 'authority'",
        "UPDATE backup_files SET content = 7",
        "DELETE FROM secrets",
        "DELETE FROM journal",
        "DELETE FROM networks",
        "DELETE FROM alembic_version",
        "DROP TABLE alembic_version_qos",
        "DROP TABLE events",
        "ALTER TABLE networks DROP COLUMN mtu",
    ],
)
def test_bad_contents_are_found_without_a_checksum(sound, tmp_path, damage):
    cloud, content = sound

    assert_blamed(cloud, tmp_path / "b.db", edited(tmp_path / "b.db", content, WITHOUT_CHECKSUM + damage))


def test_a_file_that_is_cut_short_or_overwritten(sound, tmp_path):
    cloud, content = sound
    path, pages = tmp_path / "b.db", len(content) // PAGE
    plain = edited(path, content, WITHOUT_CHECKSUM + "VACUUM")

    for length in (0, 50, PAGE, len(content) // 2, len(content) - PAGE):
        assert_blamed(cloud, path, content[:length])
    for start in range(0, len(plain), PAGE * (pages // 12)):
        for filling in (bytes(PAGE), random.Random(start).randbytes(PAGE)):
            assert_blamed(cloud, path, plain[:start] + filling + plain[start + PAGE :])
    assert_blamed(cloud, path, content.replace(b"\n", b"\r\n"))
    assert_blamed(cloud, path, content.replace(b"CREATE TABLE ports", b"CREATE TABLE p\xffrts"))


def test_one_changed_letter_is_found(sound, tmp_path):
    cloud, content = sound

    for word in (b"mostly", b"project_domain_name"):
        assert_blamed(cloud, tmp_path / "b.db", content.replace(word, word.capitalize()))


def test_a_damaged_database_is_not_backed_up(sound, tmp_path):
    (folder := tmp_path / "server").mkdir()
    edited(folder / "netmuster.db", sound[1], "DROP TABLE backup_files; UPDATE ports SET allowed_address_pairs = '['")

    error = refusal(offline, folder, None, "db", "backup", tmp_path / "b.db")

    assert f"{folder}/netmuster.db" in error
    assert "in ports" in error
    assert list(tmp_path.glob("*b.db*")) == []
