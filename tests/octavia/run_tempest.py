"""The API tests of octavia-tempest-plugin, against lab hosts. Not named test_*, since `make octavia` runs it."""

import re

import pytest

from netmuster.services.octavia.server.providers import DESCRIPTIONS
from tests.conformance.tempest_run import call_runner, settings
from tests.support.http import log_in
from tests.support.lab import running_site

TOTAL, TARGET = 632, 330
# The longest first. Each test in them must pass, so one that skips itself is a failure.
CLASSES = [
    *("MemberAPITest2", "MemberAPITest1", "PoolAPITest", "HealthMonitorAPITest", "ListenerAPITest"),
    *("LoadBalancerAPITest", "L7PolicyAPITest", "L7RuleAPITest", "ProviderAPITest"),
]
# Each with its count, so that a pattern cannot come to hide more than it was written for.
LEFT_OUT = {
    "UDP and SCTP": (124, r"\.test_\w*(?i:udp|sctp)"),
    "Terminated TLS": (11, r"\.test_terminated_https"),
    "Prometheus listeners": (9, r"\.test_prometheus"),
    "It always skips itself": (1, r"\.test_HTTP_LC_backup_member_list$"),
    "Amphorae, flavors and availability zones": (26, r"\.(Amphora|Flavor|AvailabilityZone)\w*\."),
}

pytestmark = pytest.mark.timeout(1200)


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    return call_runner(tmp_path_factory.mktemp("discovery"), {}, "find", ["octavia_tempest_plugin.tests.api"])


@pytest.fixture(scope="module")
def sections(tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("octavia") / "lab", hosts=2) as site:
        aliases = [each["alias"] for each in log_in(site.api.url, **site.credentials).get("/extensions")]
        usual = settings(site.credentials, site.public_network()["id"], aliases)
        yield usual | {
            # They skip without these two, though they boot nothing.
            "service_available": usual["service_available"] | {"nova": True, "glance": True},
            "load_balancer": {
                "provider": "haproxy",
                "enabled_provider_drivers": ",".join(f"{name}:{text}" for name, text in DESCRIPTIONS.items()),
                "RBAC_test_type": "none",
                "member_role": "member",
                "admin_role": "admin",
                "observer_role": "reader",
                "global_observer_role": "reader",
                **dict.fromkeys(["build_interval", "check_interval", "lb_build_interval"], 0),
                **dict.fromkeys(["build_timeout", "check_timeout", "lb_build_timeout"], 30),
            },
        }
        site.settle()
        assert [host["problems"] for host in site.api.list("hosts")] == [[], []]


def is_run(name):
    return not any(re.search(pattern, name) for _, pattern in LEFT_OUT.values())


@pytest.mark.parametrize("group", CLASSES)
def test_tempest(names, sections, tmp_path, group):
    chosen = [name for name in names if name.split(".")[-2] == group and is_run(name)]

    outcome = call_runner(tmp_path, sections, "run", chosen)

    print(f"\n{group}: {len(outcome['passed'])} of {len(chosen)} pass")
    assert not outcome["failed"], "\n".join(f"{name}\n{trace}" for name, trace in outcome["failed"].items())
    assert outcome["skipped"] == {}
    assert outcome["passed"] == chosen != []


def test_each_test_is_run_or_left_out_for_a_reason(names):
    run = list(filter(is_run, names))
    counts = {reason: sum(bool(re.search(it, name)) for name in names) for reason, (_, it) in LEFT_OUT.items()}

    print(f"\n{len(run)} of {len(names)} are run")
    assert counts == {reason: count for reason, (count, _) in LEFT_OUT.items()}
    assert {name.split(".")[-2] for name in run} == set(CLASSES)
    assert len(names) == TOTAL
    assert len(run) >= TARGET
