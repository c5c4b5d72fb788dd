import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

import netmuster
from netmuster.client.api import Client
from netmuster.lab.processes import free_port
from tests.support.cloud import run_program
from tests.support.lab import check_logs

pytestmark = pytest.mark.slow
NOBODY = 65534
MARK = "NETMUSTER_DEMO_TEST"


@pytest.fixture
def lab(tmp_path):
    """Runs `netmuster lab VERB --dir D ...`."""

    def run(verb, *arguments):
        return run_program("netmuster", "lab", verb, "--dir", tmp_path / "lab", *arguments)

    yield run
    run("down")
    check_logs(tmp_path / "lab")


def machine_state(mark):
    """Of processes, only those that inherited this mark, since another demo may be running beside this one."""
    running = (each for each in psutil.process_iter(["environ"]) if (each.info["environ"] or {}).get(MARK) == mark)
    return [each.pid for each in running], sorted(psutil.net_if_addrs()), Path("/run/netmuster").exists()


def test_the_lab_from_up_to_down(lab, tmp_path):
    (tmp_path / "zone.ini").write_text("[agent]\navailability_zone = edge")
    assert lab("up", "--hosts", "3", "--zones", "2", "--host-config", f"host3={tmp_path}/zone.ini").returncode == 0
    api = Client.from_file(tmp_path / "lab/clouds.yaml")
    assert [host["availability_zone"] for host in api.list("hosts")] == ["az1", "az2", "edge"]
    assert api.list("networks") == []
    api.create("subnets", network_id=api.create("networks", name="blue")["id"], cidr="10.0.0.0/24", ip_version=4)

    assert lab("guest", "alice", "--host", "host2", "--network", "blue").stdout == "10.0.0.3\n"

    def pings(name, address):
        return lab("exec", name, "--", "ping", "-c1", "-W1", address).returncode == 0

    assert pings("alice", "10.0.0.2")
    assert lab("exec", "outside", "--", "sh", "-c", "exit 7").returncode == 7
    assert lab("exec", "host1", "--", "ip", "route", "show", "default").stdout == ""
    assert lab("fault", "host2", "cut-underlay").returncode == lab("fault", "host2", "cut-uplink").returncode == 0
    assert (pings("alice", "10.0.0.2"), pings("host2", "198.19.0.1")) == (False, True)
    assert "NO-CARRIER" in lab("exec", "host2", "--", "ip", "link", "show", "eth1").stdout
    assert lab("heal", "host2").returncode == 0
    assert pings("alice", "10.0.0.2")

    (tmp_path / "lab/server.lab.conf").write_text("[DEFAULT]\nagent_down_time = soon\n")
    assert lab("fault", "server", "kill").returncode == 0
    assert "agent_down_time" in (refused := lab("heal", "server")).stderr
    assert refused.returncode != 0

    assert "already running" in lab("up").stderr
    assert "power-off, kill" in lab("fault", "host1", "melt").stderr
    assert "no bob" in lab("exec", "bob", "--", "true").stderr
    assert lab("down").returncode == 0
    assert "not running" in lab("exec", "host1", "--", "true").stderr


def test_a_lab_that_cannot_start_says_why(lab, tmp_path):
    (tmp_path / "bad.ini").write_text("[linux_bridge]\nphysical_interface_mappings = public:eth0")

    assert "eth0 has the address" in lab("up", "--hosts", "1", "--config-file", tmp_path / "bad.ini").stderr
    assert "not running" in lab("exec", "server", "--", "true").stderr


@pytest.mark.parametrize("user", ["as it is", "rootless"])
def test_the_demo_tells_its_story_and_leaves_nothing(user):
    with tempfile.TemporaryDirectory() as folder:
        scratch, command, identity = Path(folder, "scratch"), [sys.executable], {}
        scratch.mkdir()
        environment = {"PATH": "/usr/bin:/bin", "TMPDIR": str(scratch), MARK: folder}
        if user == "rootless" and os.geteuid() == 0:
            command, identity = [readable_copy(Path(folder))], {"user": NOBODY, "group": NOBODY, "extra_groups": []}
            environment["PYTHONPATH"] = f"{folder}/packages"
            shutil.chown(scratch, NOBODY)
        before = machine_state(folder)

        done = subprocess.run(
            [*command, "-m", "netmuster", "demo"],
            env=environment,
            cwd=folder,
            capture_output=True,
            text=True,
            **identity,
        )

        assert done.returncode == 0, done.stdout + done.stderr
        assert "carol pings 10.1.0.3: 5 of 5 answered" in done.stdout
        assert "the server returns and learns" in done.stdout
        assert (machine_state(folder), list(scratch.iterdir())) == (before, [])


def readable_copy(folder):
    """Root's checkout and Python may be closed to others, so `nobody` gets Debian's Python and a copy of the code."""
    folder.chmod(0o755)
    packages, unused = Path(psutil.__file__).parents[1], shutil.ignore_patterns("mypy*", "openstack*")
    copy = os.link if packages.stat().st_dev == folder.stat().st_dev else shutil.copy2
    shutil.copytree(packages, folder / "packages", ignore=unused, copy_function=copy)
    shutil.copytree(Path(netmuster.__file__).parent, folder / "packages/netmuster")
    return "/usr/bin/python3"


def test_two_labs_are_never_given_the_same_port():
    port = free_port()
    only_choice = f"import random; random.sample = lambda *_: [{port}]"
    script = f"{only_choice}; from netmuster.lab.processes import free_port; free_port()"

    assert "No port is free" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
