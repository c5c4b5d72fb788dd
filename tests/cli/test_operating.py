import json
import subprocess
from pathlib import Path

import pytest
import yaml

from netmuster.agent.linux.programs import locate
from netmuster.client.waiting import wait_for
from netmuster.lab.processes import free_port
from tests.support.cloud import BIN, daemon, run_program
from tests.support.http import Caller, log_in

pytestmark = pytest.mark.slow

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.fixture
def netmuster(cloud):
    def run(*arguments, status=0):
        done = run_program("netmuster", *arguments, clouds=cloud.clouds_file)
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout) if "json" in arguments else done.stdout + done.stderr

    return run


def test_an_inventory_is_admitted_whole_or_not_at_all(cloud, netmuster, tmp_path):
    cloud.join("a", admit=False), cloud.join("b", admit=False)
    (inventory := tmp_path / "hosts.csv").write_text("host;address\na;\nb;192.0.2.300\n")

    assert "Row 3" in netmuster("host", "admit", "--from", inventory, status=1)
    assert cloud.admin.get("/agent_memberships") == []
    inventory.write_text("host;address\na;\nb;192.0.2.30\n")
    assert "Admitted: 2" in netmuster("host", "admit", "--from", inventory)


def test_move_reports_a_refusal_and_events_can_be_followed(cloud, netmuster):
    cloud.join("a"), cloud.join("b"), cloud.join("c", admit=False)
    router = cloud.admin.update("routers", cloud.routers(1)[0]["id"], name="edge")

    with daemon("events", "--follow", "--kind", "move", clouds=cloud.clouds_file) as follower:
        assert "not a member" in netmuster("move", router["id"], "--to", "c", status=1)
        assert "1 moved" in netmuster("move", router["id"], "--to", "b")
        assert "move of edge to b began" in follower.stdout.readline()
        assert "from a to b, as an administrator moved it" in follower.stdout.readline()
    assert netmuster("tasks", "--format", "json")["last_id"] > 0


def test_a_metrics_token_reads_metrics_alone_until_it_is_revoked(cloud, netmuster):
    secret = netmuster("token", "create", "--metrics").strip()
    bearer = {"Authorization": f"Bearer {secret}"}

    assert cloud.anonymous.request("GET", "^/metrics", headers=bearer).status_code == 200
    assert Caller(cloud.url, secret).request("GET", "/networks").status_code == 401
    (listed,) = netmuster("token", "list", "--format", "json")
    assert (listed["purpose"], listed["state"], listed["token"]) == ("metrics", "valid", None)
    netmuster("token", "revoke", listed["id"][:8])
    assert cloud.anonymous.request("GET", "^/metrics", headers=bearer).status_code == 401


def test_a_lost_password_is_reset_beside_the_running_server(cloud, netmuster):
    old = cloud.admin
    cloud.clouds_file.write_text(cloud.clouds_file.read_text().replace("password: ", "password: lost"))

    netmuster("admin", "reset-password", "--state-dir", cloud.folder)

    assert old.request("GET", "/hosts").status_code == 401
    assert netmuster("host", "list", "--format", "json") == []


def test_config_check(netmuster, tmp_path):
    (path := tmp_path / "a.conf").write_text(
        "[placement]\nauth_type = admin_token\ntoken = hunter2\nendpoint = http://x\n[agent]\nzone = 1\n"
    )
    said = netmuster("config", "check", path)
    assert ("[agent] zone is not a setting" in said, "hunter2" in said) == (True, False)

    path.write_text("[agent]\nextensions = nope\n")
    assert "a.conf: [agent] extensions names nope" in netmuster("config", "check", path, status=1)


def test_the_sample_settings_are_current_and_valid(netmuster, tmp_path):
    sample = netmuster("config", "sample")
    assert sample == (DEPLOY / "netmuster.conf").read_text()
    assert "# None" not in sample

    (path := tmp_path / "all.conf").write_text(sample.replace("\n#", "\n").replace("\n ", "\n# "))
    assert netmuster("config", "check", path, "--format", "json")["warnings"] == []


def test_the_shell_completes_commands():
    asked = {"_NETMUSTER_COMPLETE": "complete_bash", "COMP_WORDS": "netmuster host dr", "COMP_CWORD": "2"}

    assert subprocess.run([BIN / "netmuster"], env=asked, capture_output=True, text=True).stdout.split() == ["drain"]


def test_logs_have_request_ids_and_no_secrets(tmp_path, capfd):
    url, clouds = f"http://127.0.0.1:{free_port()}", tmp_path / "clouds.yaml"
    (settings := tmp_path / "a.conf").write_text("[DEFAULT]\nuse_json = true\ndebug = true\n")
    with daemon("serve", "--state-dir", tmp_path, "--bind", url.removeprefix("http://"), "--config-file", settings):
        wait_for(clouds.exists, "the server")
        auth = yaml.safe_load(clouds.read_text())["clouds"]["netmuster"]["auth"]
        api = log_in(url, **auth)
        reply = api.request("POST", "/join_tokens", {"join_token": {}})
        api.expect(400, "POST", "/v3/users", {"user": ["hunter2"]})
        assert api.expect(200, "GET", "^/readyz") == {"status": "ready"}

    log = capfd.readouterr().err
    ours = [
        it["message"]
        for it in map(json.loads, log.splitlines())
        if it.get("request_id") == reply.headers["x-openstack-request-id"]
    ]
    assert [message.split()[0] for message in ours] == ["token:", "POST"]
    assert [
        it for it in (auth["password"], api.token, reply.json()["join_token"]["token"], "hunter2") if it in log
    ] == []


def test_prometheus_accepts_the_alert_rules_and_the_metrics(cloud):
    cloud.join("a")
    subprocess.run([locate("promtool"), "check", "rules", DEPLOY / "alerts.yml"], check=True)
    subprocess.run(
        [locate("promtool"), "check", "metrics"], input=cloud.admin.request("GET", "^/metrics").content, check=True
    )
