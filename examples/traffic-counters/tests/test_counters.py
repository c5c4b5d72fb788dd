import pytest

from netmuster.extensions import Status
from netmuster.testing import FakeServer, Refusal, wait_for
from traffic_counters.model import Counter

COUNTING = "[agent]\nextensions = traffic_counters\n[traffic_counters]\ninterval = 0.05\n"


@pytest.fixture
def server():
    with FakeServer("[DEFAULT]\nservice_plugins = traffic_counters\n") as server:
        yield server


def new_counter(server, router, cidr="10.1.0.0/24"):
    counter = server.member.create("traffic_counters", router_id=router["id"], cidr=cidr)
    server.settle()
    return counter["id"]


def test_a_counter_s_rules_follow_it(server):
    host, router = server.join(settings=COUNTING), server.router()

    id = new_counter(server, router)
    assert "ip daddr 10.1.0.0/24 counter" in host.rules(router["id"])
    assert server.member.show("traffic_counters", id)["status"] == "ACTIVE"

    server.member.update("traffic_counters", id, cidr="2001:db8::/64")
    server.settle()
    assert "ip6 saddr 2001:db8::/64 counter" in host.rules(router["id"])
    assert "10.1.0.0" not in host.rules(router["id"])

    server.member.delete("traffic_counters", id)
    server.settle()
    assert host.rules(router["id"]) == ""


def test_counts_reach_the_api_and_outlast_another_counter(server):
    host, router = server.join(settings=COUNTING), server.router()
    id = new_counter(server, router)
    counter, rule = f"inet ext-traffic_counters bytes_to-{id}-1", "inet ext-traffic_counters count"

    # No packets pass here, so the counter is made anew with a count.
    script = f"flush chain {rule}; delete counter {counter}; add counter {counter} packets 1 bytes 700"
    host.run("nft", script, router_id=router["id"])
    new_counter(server, router, "10.2.0.0/24")

    wait_for(lambda: server.member.show("traffic_counters", id)["bytes_to"] == 700, "the count")
    assert "bytes 700" in host.rules(router["id"])


def test_a_counted_router_goes_to_a_host_that_can_count(server):
    plain, router = server.join("plain", consumes=[Counter]), server.router()
    counting = server.join("counting", roles="l2,l3-counting")

    id = new_counter(server, router)

    assert (list(plain.values(Counter)), list(counting.values(Counter))) == ([], [id])


def test_only_the_router_s_host_is_believed(server):
    owner = server.join(settings="[agent]\nextensions = traffic_counters\n[traffic_counters]\ninterval = 3600\n")
    id, stranger = new_counter(server, server.router()), server.join("stranger")

    owner.report(Status(Counter.kind, id, 1, "ACTIVE", data={"bytes_to": 5}))
    wait_for(lambda: server.member.show("traffic_counters", id)["bytes_to"] == 5, "the count")
    stranger.report(Status(Counter.kind, id, 1, "ACTIVE", data={"bytes_to": 9}))
    server.router("10.9.0.0/24")  # Once that is applied, the stranger has been heard too.

    assert server.member.show("traffic_counters", id)["bytes_to"] == 5


def test_a_counter_needs_a_router_that_its_owner_can_see_and_goes_with_it(server):
    with pytest.raises(Refusal) as refusal:
        new_counter(server, server.api.create("routers"))
    assert refusal.value.status == 404

    new_counter(server, router := server.member.create("routers"))
    server.member.delete("routers", router["id"])
    assert server.member.list("traffic_counters") == []
