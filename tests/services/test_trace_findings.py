"""What hosts' sightings of a probe add up to, where the lab cannot easily bring it about."""

from msgspec.structs import replace

from netmuster.services.trace.model import Probe, Report, Sighting
from netmuster.services.trace.server.checkpoints import Checkpoint, Plan
from netmuster.services.trace.server.findings import Findings, concluded

A, B = "fa:16:3e:00:00:0a", "fa:16:3e:00:00:0b"
PROBE = Probe("a", A, "10.0.0.2", B, "udp", "10.0.0.1", "10.0.0.2", 50000, 53, 1450)
WAY = [("one", "a", False), ("one", "", True), ("two", "", False), ("two", "b", True)]
POINTS = tuple(
    Checkpoint(host, host, place, out, False, A, None, f"at {n}", f"Suspect {n}.", {"id": place}, "10.0.0.2")
    for n, (host, place, out) in enumerate(WAY)
)
OPEN = Plan(1, PROBE, POINTS, is_whole=True, is_last_barred=False)


def outcome(plan, count, hosts=("one", "two"), verdict="delivered"):
    """The probe is seen at the first `count` points."""
    seen = [(host, Sighting(place, out, "request", "", A, B)) for host, place, out in WAY[:count]]
    reports = {host: Report(tuple(it for at, it in seen if at == host)) for host in hosts}
    answer = concluded({"verdict": verdict, "live": {}}, Findings(plan, reports))
    return answer["verdict"], answer["live"]["verdict"], answer["live"]["summary"]


def test_a_host_that_did_not_look_out_is_not_blamed():
    lost = "The probe was last seen at 1, though the trace finds no cause. Suspect 1."
    assert outcome(OPEN, 2) == ("dropped", "dropped", lost)
    assert outcome(OPEN, 2, ["one"]) == (
        "delivered",
        None,
        "The probe was last seen at 1. The agent of two did not look out for it.",
    )


def test_a_probe_that_gets_past_a_rule_says_so():
    barred = replace(OPEN, is_whole=False, is_last_barred=True)
    assert outcome(barred, 3, verdict="dropped") == ("dropped", "dropped", "The probe was last seen at 2.")
    verdict, live, summary = outcome(barred, 4, verdict="dropped")
    assert (verdict, live, "which it should not have reached" in summary) == ("dropped", None, True)


def test_a_probe_that_gets_through_outweighs_a_change_that_seemed_not_to_be_applied():
    assert outcome(OPEN, 4, verdict="dropped")[:2] == ("delivered", "delivered")
