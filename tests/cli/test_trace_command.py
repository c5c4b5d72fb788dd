"""`netmuster trace`, and the commands that it suggests, run by the real client."""

import json
import shlex

import pytest

from tests.support.cloud import run_program
from tests.support.tracing import Project, decider, with_two_hosts

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def fleet(shared_cloud):
    return with_two_hosts(shared_cloud)


@pytest.fixture
def own(fleet, request):
    return Project(fleet, request.node.originalname[:60])


def follow(project, traced):
    """Runs what it suggests, as the project."""
    token = "--os-auth-type", "admin_token", "--os-endpoint", project.cloud.url, "--os-token", project.api.token
    assert traced["suggestions"]
    for program, *words in map(shlex.split, traced["suggestions"]):
        done = run_program(program, *token, *words)
        assert done.returncode == 0, (words, done.stderr)


def test_the_suggested_commands_open_the_way_one_obstacle_after_another(own):
    lone = own.subnet("10.3.0.0/24")
    cache = own.guest("cache", lone, security_groups=[own.group(stateful=False)], admin_state_up=False)
    own.api.update("ports", own.web["id"], security_groups=[])
    own.api.update("routers", own.edge["id"], admin_state_up=False)
    deny = own.api.create("fwaas/firewall_rules", action="deny")["id"]
    policy = own.api.create("fwaas/firewall_policies", firewall_rules=[deny])["id"]
    (guarded,) = own.api.get(f"/ports?device_id={own.edge['id']}&network_id={own.front['network_id']}")
    own.api.create("fwaas/firewall_groups", egress_firewall_policy_id=policy, ports=[guarded["id"]])

    met = []
    while (traced := own.trace("web", "cache", tcp=6379))["verdict"] == "dropped" and len(met) < 9:
        met.append(decider(traced))
        follow(own, traced)
    web, router, port = ("port", own.web["id"]), ("router", own.edge["id"]), ("port", cache["id"])
    assert met == [web, router, router, ("firewall_rule", deny), port, port]
    assert decider(own.trace("web", "cache", tcp=6380)) == ("firewall_rule", deny)


def test_an_administrator_s_commands_make_things_for_the_project(fleet, own):
    own.api.update("ports", own.db["id"], security_groups=[])
    for command in own.trace(own.web, own.db, by=fleet.admin)["suggestions"]:
        assert run_program(*shlex.split(command), clouds=fleet.clouds_file).returncode == 0, command
    (group,) = own.api.get(f"/security-groups?name=port-{own.db['id']}")
    assert {rule["project_id"] for rule in group["security_group_rules"]} == {own.api.project_id}
    assert decider(own.trace("web", "db")) is None


def test_the_command_exits_with_0_or_1_and_with_2_on_an_error(fleet, own):
    def run(*arguments):
        return run_program("netmuster", "trace", *arguments, clouds=fleet.clouds_file)

    own.api.update("ports", own.db["id"], security_groups=[own.group({"protocol": "udp"}, name="\x1b[2J[red]")])
    fleet.settle()
    ends = own.web["id"], own.db["id"]
    done = run(*ends, "--udp", 53, "--format", "json")
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (0, "delivered")
    done = run(*ends)
    assert (done.returncode, "DROPPED. The groups of port db" in done.stdout) == (1, True)
    assert ("?[2J[red]" in done.stdout, "  openstack security group rule create" in done.stdout) == (True, True)
    for wrong in [("nothing", ends[1]), (*ends, "--tcp", 1, "--udp", 1), (*ends, "--tcp", 0)]:
        assert run(*wrong).returncode == 2
