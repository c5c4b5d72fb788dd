import re
import subprocess
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from netmuster.agent.linux.programs import locate
from netmuster.client.waiting import wait_for
from netmuster.server.app import metrics
from tests.support.pretending import say

ALERTS = Path(__file__).parents[2] / "deploy/alerts.yml"


def scrape(cloud):
    families = text_string_to_metric_families(cloud.admin.request("GET", "^/metrics").text)
    return {
        (it.name, *(it.labels[key] for key in sorted(it.labels))): it.value for each in families for it in each.samples
    }


def test_a_failover_shows_in_the_metrics(cloud):
    a, *_ = (cloud.join(name) for name in "abc")
    cloud.routers(1)
    cloud.await_calm()
    before = scrape(cloud)

    a.die()
    cloud.admin.update("hosts", a.id, fenced=True)
    cloud.settle()

    after = scrape(cloud)
    assert (before["netmuster_ok",], after["netmuster_ok",]) == (1, 0)
    for agent_type in {agent["agent_type"] for agent in cloud.admin.get("/agents")}:
        assert [after["netmuster_agents", state, agent_type] for state in ("alive", "dead")] == [2, 1]
    assert after["netmuster_failover_seconds_count",] == before["netmuster_failover_seconds_count",] + 1
    assert after["netmuster_sync_lag_seconds_count",] > before["netmuster_sync_lag_seconds_count",]
    assert after["netmuster_api_request_seconds_count", "PUT", "/v2.0/hosts/{id}", "200"] >= 1


@pytest.mark.slow
def test_the_alerts_name_hosts_and_only_so_many(cloud, monkeypatch, tmp_path):
    """Prometheus's own tool is given a real scrape, as if nothing had changed for five minutes."""
    monkeypatch.setattr(metrics, "_MOST_NAMED", 1)
    monkeypatch.setattr(metrics, "out_of_sync", lambda tx: {slow.id})
    dead, also_dead, ill, slow, _ = map(cloud.join, ("dead1", "dead2", "ill", "slow", "well"))
    say(cloud, ill, problems=("extension qos: no",), failing_extensions=("qos",))
    dead.die(), also_dead.die()
    wait_for(lambda: cloud.admin.get(f"/hosts/{ill.id}")["problems"], "the problem")
    text = cloud.admin.request("GET", "^/metrics").text
    samples = [line.rpartition(" ") for line in text.splitlines() if line.startswith("netmuster_")]
    summaries = {
        it["alert"]: it["annotations"]["summary"] for it in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
    }
    expected = {
        "NetmusterHostDead": {"host": "dead1"},
        "NetmusterHostUnhealthy": {"host": "ill"},
        "NetmusterHostOutOfSync": {"host": "slow"},
        "NetmusterExtensionFailing": {"host": "ill", "extension": "qos"},
        "NetmusterHostsInTrouble": {"trouble": "dead", "severity": "critical"},
    }

    def case(name, labels):
        summary = re.sub(r"{{ \$(?:labels\.)?(\w+) }}", lambda it: (labels | {"value": "1"})[it[1]], summaries[name])
        assert labels.get("host", "1 more") in summary
        alert = {"exp_labels": {"severity": "warning"} | labels, "exp_annotations": {"summary": summary}}
        return {"eval_time": "4m", "alertname": name, "exp_alerts": [alert]}

    series = [{"series": name, "values": f"{float(value):f}+0x5"} for name, _, value in samples]
    test = {"interval": "1m", "input_series": series, "alert_rule_test": [case(*it) for it in expected.items()]}
    (file := tmp_path / "test.yml").write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": [test]}))

    done = subprocess.run([locate("promtool"), "test", "rules", file], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert set(re.findall(r"netmuster_\w+", ALERTS.read_text())) <= {re.match(r"\w+", it[0])[0] for it in samples}
