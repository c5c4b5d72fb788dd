import pytest

from tests.support.cloud import run_program

pytestmark = pytest.mark.slow


def test_a_member_finds_who_deleted_a_thing_by_its_name(cloud):
    network = cloud.member.create("networks", name="blue")
    cloud.admin.update("networks", network["id"], name="red\x1b[2J")
    cloud.member.delete("networks", network["id"])

    def events(*arguments):
        done = run_program("netmuster", "events", *arguments, clouds=cloud.clouds_file, cloud="netmuster-demo")
        assert (done.returncode, "\x1b" in done.stdout) == (0, False), done.stderr
        return done.stdout.splitlines()

    found = events("--resource", "blue", "--since", "1h")
    assert [line.split()[1:3] for line in found] == [["create", "demo"], ["update", "admin"], ["delete", "demo"]]
    *_, values = events("--resource", network["id"], "--user", "admin", "--long")
    assert values.strip() == r'name: "blue" -> "red\u001b[2J"'
