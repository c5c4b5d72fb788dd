"""Each problem that comes or goes is an event, once, and none can flood the others."""

from netmuster.client.waiting import wait_for
from netmuster.server.store import problems
from netmuster.server.store.tables import problems as table
from tests.support.pretending import fail, say

KINDS = "problem", "resolution", "breakage"


def told(cloud):
    return [it["message"] for it in cloud.admin.get("/events") if it["kind"] in KINDS]


def give(cloud, host, *texts):
    say(cloud, host, problems=texts)
    wait_for(lambda: cloud.admin.get(f"/hosts/{host.id}")["problems"] == list(texts), "the host's problems")


def let_pass(cloud, seconds):
    cloud.advance(seconds)
    cloud.call(cloud.server.database.write(problems.review))


def test_a_problem_is_told_once_through_a_restart_and_a_change_of_its_numbers(cloud, caplog):
    caplog.set_level("INFO", "netmuster.server.store")
    host = cloud.join("a")
    give(cloud, host, "extension x: 3 of eth0's queues are full.")
    cloud.start().settle()
    give(cloud, host, "extension x: 12 of eth0's queues are full.")
    let_pass(cloud, 300)
    give(cloud, host)

    assert told(cloud) == [
        "a has a problem: extension x: 3 of eth0's queues are full.",
        "a no longer has this problem, which lasted 5 min: extension x: 3 of eth0's queues are full.",
    ]
    assert caplog.text.count("queues are full") == 2
    assert {it["host"] for it in cloud.admin.get("/events?kind=resolution")} == {"a"}
    give(cloud, host, "Another.")
    cloud.admin.delete("hosts", host.id)
    assert cloud.rows(table) == []


def test_a_problem_that_flaps_and_a_host_with_many_are_held_back(cloud):
    host = cloud.join("a")
    for _ in range(9):
        give(cloud, host, "It flaps.")
        give(cloud, host)
    let_pass(cloud, problems.CALM_SECONDS - 30)
    assert len(told(cloud)) == 5
    assert "comes and goes" in told(cloud)[-1]
    let_pass(cloud, 30)
    assert told(cloud)[5:] == ["a no longer has this problem, which came 9 times: It flaps."]

    give(cloud, host, *(f"No dev{n}." for n in range(40)))
    say(cloud, host, problems=("No dev39.",), dead_uplinks=("public",))
    wait_for(lambda: "no carrier" in told(cloud)[-1], "the uplink, which has a budget of its own")
    assert len(told(cloud)) == 6 + 2 * (problems.MOST - 1) + 2
    assert sum("too many problems of a " in it for it in told(cloud)) == 1
    let_pass(cloud, problems.MEMORY_SECONDS)
    let_pass(cloud, 300)
    del cloud.admin  # Its token has expired.
    assert told(cloud)[-1] == "a has a problem: No dev39."


def test_a_project_s_broken_work_spends_only_that_project_s_budget(cloud):
    hosts, routers = [cloud.join(name) for name in "ab"], cloud.routers(12)
    others = cloud.member.get(f"/routers/{cloud.member.router_port()['device_id']}")
    cloud.settle()
    for host in hosts:
        fail(cloud, host, *routers)
    wait_for(lambda: cloud.status()["broken"] == len(routers), "the blame")
    assert len(told(cloud)) == problems.MOST_OF_WORK + 1

    for host in hosts:
        fail(cloud, host, others, extension="firewall")
    wait_for(lambda: any(others["id"] in it for it in cloud.events("breakage")), "the other project's breakage")
    for host in hosts:
        fail(cloud, host)

    def kinds():
        return sorted(
            it["kind"] for it in cloud.admin.get(f"/events?resource_id={others['id']}") if it["kind"] in KINDS
        )

    wait_for(lambda: kinds() == ["breakage", "problem", "problem", *["resolution"] * 3], "the end of each")
