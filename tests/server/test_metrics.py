import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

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
    assert set(re.findall(r"netmuster_\w+", ALERTS.read_text())) <= {name for name, *_ in after}
