"""The `neutron` shell of python-neutronclient 9.0.0, the only stock client of LBaaS v1."""

import json

import pytest

from tests.support.cloud import run_program

pytestmark = pytest.mark.slow


@pytest.fixture
def neutron(cloud):
    def run(command):
        result = run_program("neutron", *command.split(), clouds=cloud.clouds_file)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout) if "-f json" in command else result.stdout

    return run


def test_agents(cloud, neutron):
    host = cloud.join("a", roles="l3")
    l3 = host.agent("L3 agent")["id"]

    assert {each["id"] for each in neutron("agent-list -f json")} == {l3, host.id}
    neutron(f"agent-update {host.id} --description rack-7")
    assert neutron(f"agent-show {host.id} -f json")["description"] == "rack-7"
    neutron(f"agent-update {l3} --admin-state-down")
    assert host.agent("L3 agent")["admin_state_up"] is False
    host.die()
    neutron(f"agent-delete {l3}")
    cloud.admin.refused(404, "GET", f"/agents/{l3}")


def test_load_balancers(cloud, neutron):
    agent = cloud.join("a").agent("Loadbalancer agent")["id"]
    cloud.admin.network_with_subnet(name="blue")

    neutron("lb-pool-create --name web --lb-method ROUND_ROBIN --protocol HTTP --subnet-id blue")
    neutron("lb-vip-create --name front --protocol HTTP --protocol-port 80 --subnet-id blue web")
    neutron("lb-member-create --address 10.0.0.9 --protocol-port 8080 --weight 2 web")
    neutron("lb-healthmonitor-create --type HTTP --delay 5 --timeout 2 --max-retries 3 --expected-codes 200-204")
    (monitor,), (member,) = neutron("lb-healthmonitor-list -f json"), neutron("lb-member-list -f json")
    neutron(f"lb-healthmonitor-associate {monitor['id']} web")
    neutron("lb-vip-update front --session-persistence type=dict type=APP_COOKIE,cookie_name=id")
    neutron(f"lb-member-update {member['id']} --weight 5")
    cloud.settle()

    pool = cloud.admin.get("/lb/pools")[0]
    assert (pool["health_monitors"], pool["members"]) == ([monitor["id"]], [member["id"]])
    assert cloud.admin.get("/lb/vips")[0]["session_persistence"] == {"type": "APP_COOKIE", "cookie_name": "id"}
    assert neutron(f"lb-member-show {member['id']} -f json")["weight"] == 5
    assert neutron("lb-pool-stats web -f json")["bytes_in"] == 0
    assert [(it["name"], it["status"]) for it in neutron(f"lb-pool-list-on-agent {agent} -f json")] == [
        ("web", "ACTIVE")
    ]
    assert [each["id"] for each in neutron("lb-agent-hosting-pool web -f json")] == [agent]

    neutron(f"lb-healthmonitor-disassociate {monitor['id']} web")
    for command in (f"lb-healthmonitor-delete {monitor['id']}", "lb-vip-delete front", "lb-pool-delete web"):
        neutron(command)
    assert [cloud.admin.get(f"/lb/{each}") for each in ("pools", "vips", "members", "health_monitors")] == [[]] * 4


def test_memberships(cloud, neutron):
    a, b, c = (cloud.join(name, admit=False) for name in "abc")

    made = neutron(f"agent-membership-create -a {a.id} --ip-address 10.0.0.2 -f json")
    neutron(f"agent-membership-create --agent-id {b.id} --ip-address 10.0.0.3")
    neutron(f"agent-membership-create --agent-id {c.id} --ip-address 10.0.0.1")
    listed = neutron("agent-membership-list -P 1 --sort-key ip_address --sort-dir desc -f json")
    neutron(f"agent-membership-delete {made['id']}")

    assert [each["agent_id"] for each in listed] == [b.id, a.id, c.id]
    assert {each["agent_id"] for each in cloud.admin.get("/agent_memberships")} == {b.id, c.id}
