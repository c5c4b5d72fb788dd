"""A trace's verdict against real packets, over random estates. NETMUSTER_SEEDS=5,6 tries others."""

import os
import random
from collections import Counter

import pytest

from netmuster.client.waiting import wait_for
from tests.lab.trace.estate import GUESTS, OUTSIDE, PORTS, Estate
from tests.lab.trace.talk import Talk
from tests.support.tracing import trace

pytestmark = pytest.mark.slow

SEEDS = [int(each) for each in os.environ.get("NETMUSTER_SEEDS", "1").split(",")]
ROUNDS, CASES = 10, 60


def random_traces(api, estate, chance):
    """By case. It leaves out those that rest on routes or machines outside, which the lab lacks."""
    traces, destinations = {}, {source: estate.destinations(source) for source in estate.sources()}
    for source in chance.choices(estate.sources(), k=CASES):
        address, protocol = chance.choice(destinations[source]), chance.choice(["icmp", "tcp", "tcp", "udp"])
        port = None if protocol == "icmp" else chance.choice(PORTS)
        traced = trace(api, source, address, **{protocol: port} if port else {})
        if traced["complete"] or (OUTSIDE in (source, address) and "assumes" not in str(traced["warnings"])):
            traces["outside" if source == OUTSIDE else source, address, protocol, port] = traced
    return traces


def last_reached(traced):
    """The guest that answers, which behind a load balancer is its member."""
    requests = [hop for hop in traced["hops"] if hop["direction"] == "request"]
    return "outside" if requests[-1]["step"] == "outside" else requests[-1]["name"]


@pytest.mark.parametrize("seed", SEEDS)
def test_packets_pass_exactly_where_a_trace_says(start_site, seed):
    site, chance = start_site(hosts=2), random.Random(seed)
    estate, passed, dropped = Estate(site, chance), Counter(), Counter()

    with Talk(site, [*GUESTS, "outside"], PORTS) as talk:
        for _ in range(ROUNDS):
            estate.change()
            site.settle()
            wait_for(
                lambda: all("PENDING" not in it["status"] for it in site.api.list("fwaas/firewall_groups")), "rules"
            )
            traces = random_traces(site.api, estate, chance)
            delivered = {case for case, traced in traces.items() if traced["verdict"] == "delivered"}
            answers = talk.answers(traces, delivered)

            for case, traced in traces.items():
                story = "\n".join([str(case), *(f"{hop['packet']}  {hop['text']}" for hop in traced["hops"])])
                assert (case in answers) == (case in delivered), story
                assert case not in answers or case[2] == "icmp" or answers[case] == last_reached(traced), story
                if case in delivered:
                    passed.update({hop["step"] for hop in traced["hops"]})
                else:
                    dropped[traced["hops"][-1]["step"]] += 1

    print("Passed:", passed, "Dropped:", dropped)
    assert {"security groups", "tunnel", "route", "floating IP", "SNAT", "outside"} <= passed.keys()
    assert len(dropped) >= 6, dropped
