"""`netmuster token`, `host` and `simulate`."""

import json
from contextlib import contextmanager
from importlib.metadata import version

import pytest

from netmuster.client.waiting import wait_for
from tests.support.cloud import daemon, run_program

pytestmark = pytest.mark.slow


def netmuster(cloud, command):
    result = run_program("netmuster", *command.split(), clouds=cloud.clouds_file)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout) if command.endswith("json") else result.stdout


def complaint(cloud, command, account="netmuster"):
    result = run_program("netmuster", *command.split(), clouds=cloud.clouds_file, cloud=account)
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


@contextmanager
def simulating(cloud, *arguments):
    with daemon("simulate", *arguments, clouds=cloud.clouds_file) as process:
        assert "linked" in process.stdout.readline()
        yield cloud.admin.get("/hosts")
        process.terminate()
        assert process.wait(30) == 0
    wait_for(lambda: not cloud.admin.get("/hosts?alive=true"), "the simulated hosts to be dead")


def test_a_host_from_its_token_to_its_retirement(cloud):
    (token,) = netmuster(cloud, "token create").splitlines()
    host = cloud.new_host("a", token=token).start()
    row = netmuster(cloud, "host list").splitlines()[1].split()
    assert row[:4] == ["a", "nova", "yes", "no"]
    assert netmuster(cloud, "--version").split() == ["netmuster", version("netmuster")]
    assert version("netmuster") in row

    assert host.address in netmuster(cloud, "host admit a")
    assert "already a member" in complaint(cloud, f"host admit {host.id}")
    assert host.agent("DHCP agent")["id"] in netmuster(cloud, "host show a")
    assert netmuster(cloud, "host evict a --format json")["member"] is False
    netmuster(cloud, "host retire a")

    assert netmuster(cloud, "host list --format json") == []


def test_token_options(cloud):
    token = netmuster(cloud, "token create --admit --uses 3 --ttl 15m --format json")

    assert (token["admit"], token["uses"], token["ttl"]) == (True, 3, 900)


def test_refusals_are_one_line_with_the_cause(cloud):
    assert "soon" in complaint(cloud, "token create --ttl soon")
    assert "nobody" in complaint(cloud, "host show nobody")
    assert "admin role" in complaint(cloud, "host list", "netmuster-demo")
    assert "OS_CLOUD" in complaint(cloud, "host list", "unheard-of")
    assert "juggler" in complaint(cloud, "simulate --hosts 1 --roles juggler")
    cloud.stop()
    assert "Cannot reach" in complaint(cloud, "host list")


def test_simulated_hosts_keep_their_identity_only_with_a_state_folder(cloud, tmp_path):
    kept = ("--hosts", 3, "--zones", 2, "--state-dir", tmp_path / "simulated")
    with simulating(cloud, "--hosts", 2, "--no-admit", "--roles", "l2") as passing:
        assert [(host["member"], len(host["agents"])) for host in passing] == [(False, 1)] * 2

    with simulating(cloud, *kept) as first:
        assert [(host["name"], host["availability_zone"], host["member"]) for host in first] == [
            ("sim1", "az1", True),
            ("sim2", "az2", True),
            ("sim3", "az1", True),
        ]
        assert "exists already" in complaint(cloud, "simulate --hosts 1")

    with simulating(cloud, *kept) as second:
        assert [(host["id"], host["alive"]) for host in second] == [(host["id"], True) for host in first]
    assert first[0]["id"] != passing[0]["id"]


def test_explain_names_each_refusal_and_a_cordon_is_one(cloud):
    cloud.join("a")
    cloud.join("b", admit=False)
    assert netmuster(cloud, "host cordon a") == "a takes no new work.\n"
    network, _ = cloud.admin.network_with_subnet(network={"name": "blue"})

    waiting = netmuster(cloud, "explain blue")
    assert "refused: it is disabled" in waiting
    assert "refused: its host is not a member" in waiting

    netmuster(cloud, "host uncordon a")
    wait_for(lambda: cloud.hosts_of(f"/networks/{network['id']}/dhcp-agents") == ["a"], "the network to be placed")
    assert netmuster(cloud, "explain blue --format json")["summary"] == "It is on a."
    assert "No network, router, load balancer or port" in complaint(cloud, "explain red")


def test_a_second_run_of_simulated_hosts_is_numbered_apart_and_traced(cloud, tmp_path):
    cloud.join("sim1")
    trace = tmp_path / "trace"
    with daemon("simulate", "--hosts", 1, "--first", 2, "--trace", trace, clouds=cloud.clouds_file) as process:
        assert "linked" in process.stdout.readline()
        network, _ = cloud.admin.network_with_subnet()
        port = cloud.admin.create("ports", network_id=network["id"], **{"binding:host_id": "sim2"})
        wait_for(lambda: cloud.admin.get(f"/ports/{port['id']}")["status"] == "ACTIVE", "the port")
        process.terminate()
        assert process.wait(30) == 0

    updates = [line.split()[1:] for line in trace.read_text().splitlines()]
    assert updates[0][:2] == ["sim2", "Snapshot"]
    assert any(port["id"] in update for update in updates)
