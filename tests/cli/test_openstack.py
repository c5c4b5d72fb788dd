"""The stock client, with the clouds.yaml that the server wrote."""

import json

import pytest

from tests.support.cloud import run_program

pytestmark = pytest.mark.slow


def openstack(cloud, command, succeeds=True):
    result = run_program("openstack", *command.split(), clouds=cloud.clouds_file)
    assert (result.returncode == 0) == succeeds, result.stderr
    return json.loads(result.stdout) if command.endswith("-f json") else result.stderr


def test_list_show_set_and_delete(cloud):
    host = cloud.join("a", roles="l2,dhcp")
    id = host.agent("DHCP agent")["id"]

    listed = openstack(cloud, "network agent list -f json")
    openstack(cloud, f"network agent set --disable --description resting {id}")
    shown = openstack(cloud, f"network agent show {id} -f json")
    host.die()
    refusal = openstack(cloud, f"network agent delete {id} {host.id}", succeeds=False)

    assert {(each["Agent Type"], each["Host"], each["Alive"], each["State"]) for each in listed} == {
        ("DHCP agent", "a", True, True),
        ("Linux bridge agent", "a", True, True),
        ("Midonet agent", None, True, True),
    }
    assert (shown["admin_state_up"], shown["description"]) == (False, "resting")
    assert "unsupported" in refusal
    assert [each["agent_type"] for each in cloud.admin.get("/agents")] == ["Linux bridge agent", "Midonet agent"]


def test_moving_a_network(cloud):
    first = cloud.join("a").agent("DHCP agent")["id"]
    network, _ = cloud.member.network_with_subnet(network={"name": "blue"})
    second = cloud.join("b").agent("DHCP agent")["id"]

    openstack(cloud, f"network agent add network --dhcp {second} blue")
    openstack(cloud, f"network agent remove network --dhcp {first} blue")

    assert [each["ID"] for each in openstack(cloud, f"network list --agent {second} -f json")] == [network["id"]]
    assert [each["ID"] for each in openstack(cloud, "network agent list --network blue -f json")] == [second]


def test_firewall_groups(cloud):
    cloud.join("a")
    port = cloud.admin.router_port()

    openstack(cloud, "firewall group rule create web --protocol tcp --destination-port 80 --action allow")
    openstack(cloud, "firewall group policy create inbound")
    openstack(cloud, "firewall group policy add rule inbound web")
    openstack(cloud, f"firewall group create edge --ingress-firewall-policy inbound --port {port['id']}")
    cloud.settle()

    shown = openstack(cloud, "firewall group show edge -f json")
    assert {"ACTIVE"} <= {value for value in shown.values() if isinstance(value, str)}
    assert "inbound" in [each["Name"] for each in openstack(cloud, "firewall group policy list -f json")]
    assert "80" in str(openstack(cloud, "firewall group rule list -f json"))


def test_network_qos(cloud):
    port = cloud.admin.create("ports", network_id=cloud.admin.create("networks")["id"])

    openstack(cloud, "network qos policy create gold")
    openstack(cloud, "network qos rule create gold --type bandwidth-limit --max-kbps 9000 --ingress")
    openstack(cloud, f"port set {port['id']} --qos-policy gold")

    assert [rule["Max Kbps"] for rule in openstack(cloud, "network qos rule list gold -f json")] == [9000]
    assert len(openstack(cloud, "network qos rule type list --all-supported -f json")) == 3
    assert cloud.admin.get(f"/ports/{port['id']}")["qos_policy_id"]


def test_memberships(cloud):
    host = cloud.join("a", admit=False)
    create = f"network agent membership create --agent-id {host.id} --ip-address 10.0.0.2 -f json"

    made = openstack(cloud, create)
    assert "already a member" in openstack(cloud, create.removesuffix(" -f json"), succeeds=False)
    assert openstack(cloud, f"network agent membership show {made['id']} -f json") == made
    assert [each["Agent ID"] for each in openstack(cloud, "network agent membership list -f json")] == [host.id]
    openstack(cloud, f"network agent membership delete {made['id']}")
    assert cloud.admin.get("/agent_memberships") == []
