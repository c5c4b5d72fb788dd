import pytest

from tests.conformance.selection import BESIDE, COUNTED, TOTAL, group_of, is_counted
from tests.conformance.tempest_run import call_runner

PASSED = "passed in Tempest"


@pytest.fixture(scope="session")
def tempest_tests(tmp_path_factory):
    """The name of every one, whether or not it is run."""
    return call_runner(tmp_path_factory.mktemp("discovery"), {}, "find", [*COUNTED, *BESIDE])


@pytest.fixture
def run_group(tempest_tests, tmp_path, request):
    """Runs a group with those settings. Each of its tests must pass, so one that skips itself is a failure."""

    def run(group, sections):
        chosen = [name for name in tempest_tests if group_of(name) == group]
        assert chosen, f"No test is in the group {group}."

        outcome = call_runner(tmp_path, sections, "run", chosen)

        request.node.user_properties.append((PASSED, outcome["passed"]))
        print(f"\n{group}: {len(outcome['passed'])} of {len(chosen)} pass")
        assert not outcome["failed"], "\n".join(f"{name}\n{trace}" for name, trace in outcome["failed"].items())
        assert outcome["skipped"] == {}
        assert outcome["passed"] == chosen

    return run


def pytest_terminal_summary(terminalreporter):
    """Over all workers. A test that is run in two places counts once."""
    reports = (report for outcome in ("passed", "failed") for report in terminalreporter.getreports(outcome))
    if passed := {name for report in reports for name in dict(report.user_properties).get(PASSED, ())}:
        counted = sum(map(is_counted, passed))
        terminalreporter.write_line(
            f"\n{counted:,} of Tempest's {TOTAL:,} network API tests pass, and {len(passed) - counted} of the firewall."
        )
