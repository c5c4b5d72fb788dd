"""GET /metrics, for Prometheus."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from netmuster.extensions.server.routes import Access, Call, Route
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.agents import MIDONET_AGENT
from netmuster.model.errors import NotAllowed
from netmuster.server.api import access_rules
from netmuster.server.api.authority import Authority
from netmuster.server.api.dispatch import token_of
from netmuster.server.app.problem_loops import out_of_sync
from netmuster.server.app.status import FleetStatus, all_hosts
from netmuster.server.fleet.join_tokens import may_scrape
from netmuster.server.metering import timings
from netmuster.server.store.tables import journal

_HOST_FACTS = ("member", "alive", "in_sync", "healthy", "cordoned", "fenced", "simulated")
_MOST_NAMED = 100  # Hosts, for each kind of trouble. A host that is well has no series at all.


@dataclass
class _Scrape(Collector):
    metrics: Sequence[Metric]

    def collect(self) -> Iterable[Metric]:
        return [*self.metrics, *timings.REGISTRY.collect()]


def metrics_route(authority: Authority, status: FleetStatus) -> Route:
    def scrape(call: Call) -> str:
        token = token_of(call.headers)
        if not may_scrape(call.tx, token):
            access_rules.check(caller := authority.identify(call.tx, token), "GET", ["", "metrics"])
            if not caller.is_admin:
                raise NotAllowed("The metrics need the admin role, or a token from `netmuster token create --metrics`.")
        with call.tx.elevated():
            return generate_latest(_Scrape(list(_gauges(call.tx, status)))).decode()

    return Route("GET", "/metrics", scrape, Access.PUBLIC, "Prometheus metrics, for an admin or a metrics token")


def _gauges(tx: Transaction, fleet: FleetStatus) -> Iterator[Metric]:
    hosts, (position,) = all_hosts(tx), tx.find(journal)
    status = fleet.read(tx, hosts)
    members = [host for host in hosts if host["member"]]
    states = Counter((agent["agent_type"], _state(agent)) for host in hosts for agent in host["agents"])
    states.update((MIDONET_AGENT.agent_type, "alive" if host["alive"] else "dead") for host in hosts)
    agents = {(type, state): states[type, state] for type, _ in states for state in ("alive", "disabled", "dead")}
    failing = Counter((name,) for host in hosts for name in host["condition"].get("failing_extensions", ()))
    extensions = {(name,): failing[name,] for host in hosts for name in host["extensions"]}
    facts = {(fact,): sum(host[fact] for host in members) for fact in _HOST_FACTS} | {("joined",): len(hosts)}
    loops = {(name,): bool(loop["failure"]) for name, loop in status["loops"].items()}

    yield _gauge("agents", "Agents, by type and state.", ["type", "state"], agents)
    yield _gauge("hosts", "Hosts that have joined, and members of which each fact holds.", ["fact"], facts)
    yield _gauge("extension_failures", "Hosts on which an extension is failing.", ["extension"], extensions)
    yield from _of_troubled_hosts(members, out_of_sync(tx))
    yield _gauge(
        "work",
        "Work that is placed.",
        ["resource"],
        {(k,): v for k, v in status["work"].items()},
    )
    yield _gauge("loop_failing", "1 while a background loop fails.", ["loop"], loops)
    for name, text, value in (
        ("ok", "1 when `netmuster status` would exit with 0.", status["ok"]),
        ("brake", "1 while nothing may be moved.", bool(status["brake"])),
        ("unplaced_replicas", "Replicas that wait for an agent.", status["unplaced"]),
        ("unprotected_replicas", "Replicas that have no built standby.", status["unprotected"]),
        ("broken_work", "Work that fails on every host that has tried it.", status["broken"]),
        ("journal_backlog", "Tasks not yet consumed.", position["last_task_id"] - position["last_consumed_id"]),
    ):
        yield _gauge(name, text, [], {(): value})


def _of_troubled_hosts(members: Sequence[Row], lagging: Container[str]) -> Iterator[Metric]:
    alive = [host for host in members if host["alive"]]
    troubles = {
        "dead": [host for host in members if not host["alive"]],
        "unhealthy": [host for host in alive if not host["healthy"]],
        "out_of_sync": [host for host in alive if host["id"] in lagging],
    }
    named = {(host["name"], trouble): 1 for trouble, hosts in troubles.items() for host in hosts[:_MOST_NAMED]}
    unnamed = {(trouble,): len(hosts[_MOST_NAMED:]) for trouble, hosts in troubles.items()}
    failing = [(host["name"], name) for host in alive for name in host["condition"].get("failing_extensions", ())]
    extensions = dict.fromkeys(failing[:_MOST_NAMED], 1)
    yield _gauge("host_trouble", "1 for a member that is in trouble.", ["host", "trouble"], named)
    yield _gauge("unnamed_hosts_in_trouble", "Members that host_trouble leaves out.", ["trouble"], unnamed)
    yield _gauge("host_extension_failing", "1 while an extension fails on a host.", ["host", "extension"], extensions)


def _state(agent: Row) -> str:
    return "dead" if not agent["alive"] else "alive" if agent["admin_state_up"] else "disabled"


def _gauge(name: str, text: str, labels: list[str], values: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(f"netmuster_{name}", text, labels=labels)
    for key, value in sorted(values.items()):
        family.add_metric(key, value)
    return family
