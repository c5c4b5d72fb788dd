"""The commands that empty a host name the guests' ports that stay on it."""

import json
import os
import pty
import subprocess

import pytest

from tests.support.cloud import BIN, run_program

pytestmark = pytest.mark.slow


@pytest.fixture
def guest(cloud):
    cloud.join("a"), cloud.join("b")
    network, _ = cloud.admin.network_with_subnet()
    return cloud.admin.create("ports", {"binding:host_id": "a"}, network_id=network["id"], name="web\x1b[2J")


def netmuster(cloud, command):
    result = run_program("netmuster", *command.split(), clouds=cloud.clouds_file)
    assert result.returncode == 0, result.stderr
    return result.stdout


def at_a_terminal(cloud, command, typed):
    """The exit status, and all that was on the screen."""
    screen, terminal = pty.openpty()
    os.write(screen, typed.encode())
    account = {"OS_CLIENT_CONFIG_FILE": str(cloud.clouds_file), "OS_CLOUD": "netmuster"}
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    done = subprocess.run([BIN / "netmuster", *command.split()], env=os.environ | account, timeout=60, **ends)
    os.write(terminal, b"\0")
    shown = b""
    while not shown.endswith(b"\0"):
        shown += os.read(screen, 65536)
    os.close(screen), os.close(terminal)
    return done.returncode, shown.decode()


def test_a_drain_an_eviction_a_retirement_and_the_status_name_them(cloud, guest):
    named = f"{guest['id']}  web?[2J"

    assert netmuster(cloud, "host drain a").splitlines()[::2] == ["Done: 1 moved.", f"  {named}"]
    assert guest["id"] in cloud.events("drain")[-1]
    assert named in netmuster(cloud, "host evict a")
    assert guest["id"] in next(it for it in cloud.status()["warnings"] if "a, which is not a member" in it)
    retired = json.loads(netmuster(cloud, "host retire a --format json"))
    assert [port["id"] for port in retired["guest_ports"]] == [guest["id"]]
    assert f"a, which is retired or has never joined: web?[2J ({guest['id']})" in netmuster(cloud, "status")


def test_retiring_asks_first_at_a_terminal(cloud, guest):
    status, shown = at_a_terminal(cloud, "host retire a", "\n")
    assert (status, guest["id"] in shown, len(cloud.admin.get("/hosts"))) == (1, True, 2)
    assert at_a_terminal(cloud, "host retire a", "y\n")[0] == 0

    cloud.admin.update("ports", guest["id"], {"binding:host_id": "b"})
    status, shown = at_a_terminal(cloud, "host retire b --yes", "")
    assert (status, guest["id"] in shown, cloud.admin.get("/hosts")) == (0, True, [])
