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


def test_a_floating_ip_goes_by_its_address_and_the_fleet_s_events_leave_it_out(cloud):
    network, _ = cloud.admin.network_with_subnet("198.18.0.0/24", {"router:external": True}, enable_dhcp=False)
    floating = cloud.member.create("floatingips", floating_network_id=network["id"])
    cloud.member.delete("floatingips", floating["id"])
    address = floating["floating_ip_address"]

    def events(*arguments):
        return run_program("netmuster", "events", "--resource", address, *arguments, clouds=cloud.clouds_file).stdout

    assert f"demo deleted floating IP {address}" in events()
    assert events("--fleet") == "There are no such events.\n"
    assert "The types that there are: floatingip, network, " in events("--type", "floatingips")
