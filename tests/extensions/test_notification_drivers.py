import logging

import pytest

from netmuster.client.waiting import wait_for
from netmuster.extensions.server import NotificationDriver, NotificationDriverManager, Settings, host_topic
from netmuster.extensions.server.notifications import GROUP
from netmuster.model.errors import NetmusterError, Unavailable
from netmuster.model.settings_file import load_settings
from netmuster.server.store.tables import tasks
from netmuster.services.firewall.model import PortFirewall
from netmuster.services.qos.model import QosBinding

GROUPS = "fwaas/firewall_groups"


class Refusing(NotificationDriver):
    def publish(self, tx, value, to, along_with):
        raise Unavailable("ServiceUnavailable", "The appliance is away.")

    def withdraw(self, tx, type, id):
        pass


@pytest.fixture
def appliance(install):
    """A driver that holds what it was told, by kind and id."""

    class Appliance(NotificationDriver):
        held, is_away = {}, False

        def publish(self, tx, value, to, along_with):
            if self.is_away:
                raise Unavailable("ServiceUnavailable", "The appliance is away.")
            self.held[value.kind, value.id] = value, to, along_with

        def withdraw(self, tx, type, id):
            del self.held[type.kind, id]

    install(GROUP, "appliance", Appliance)
    return Appliance


@pytest.fixture
def start(cloud, tmp_path):
    def start(drivers, section="fwaas"):
        (tmp_path / "neutron.conf").write_text(f"[{section}]\nnotification_drivers = {drivers}\n")
        cloud.start(load_settings([tmp_path / "neutron.conf"]))

    return start


def shut(cloud):
    return {"admin_state_up": False, "ports": [cloud.member.router_port()["id"]]}


def test_each_listed_driver_is_told(cloud, start, caplog):
    caplog.set_level(logging.INFO)
    start("log, message_queue")
    host = cloud.join("a")

    group = cloud.member.create(GROUPS, shut(cloud))
    cloud.settle()
    assert list(host.wanted(PortFirewall)) == group["ports"]
    cloud.member.update(GROUPS, group["id"], ports=[])
    cloud.settle()

    assert host.wanted(PortFirewall) == {}
    assert [task["data"] for task in cloud.rows(tasks) if task["data_type"] == PortFirewall.kind] == [None, None]
    assert "Publishing PortFirewall" in caplog.text
    assert "Withdrawing port_firewall" in caplog.text


def test_a_driver_that_is_added_later_gets_what_exists(cloud, start):
    start("log")
    host = cloud.join("a")
    cloud.member.create(GROUPS, shut(cloud))
    cloud.settle()
    assert host.wanted(PortFirewall) == {}

    start("message_queue")
    cloud.settle()

    assert len(host.wanted(PortFirewall)) == 1


def test_another_driver_is_told_of_what_exists_and_then_of_each_change(cloud, start, appliance):
    policy = cloud.admin.create("qos/policies")["id"]
    start("appliance", "qos")
    assert appliance.held.keys() == {("qos_policy", policy)}

    network = cloud.admin.create("networks", qos_policy_id=policy)["id"]
    cloud.admin.create(f"qos/policies/{policy}/dscp_marking_rules", dscp_mark=26)
    value, topic, _ = appliance.held["qos_policy", policy]
    assert value.dscp_mark == 26
    assert appliance.held["qos_binding", network] == (QosBinding(network, policy), f"network/{network}", [topic])

    cloud.admin.delete("networks", network)
    cloud.admin.delete("qos/policies", policy)
    assert appliance.held == {}


def test_a_driver_that_is_away_holds_up_no_failover_and_is_told_later(cloud, start, appliance):
    start("message_queue, appliance")
    hosts = {name: cloud.join(name) for name in "abc"}
    (port_id,) = cloud.member.create(GROUPS, shut(cloud))["ports"]
    owner = hosts.pop(cloud.admin.get(f"/ports/{port_id}")["binding:host_id"])
    appliance.is_away = True

    owner.die()
    for host in hosts.values():
        host.loses(owner, hears=[other for other in hosts.values() if other is not host])

    successor = wait_for(lambda: hosts.get(cloud.admin.get(f"/ports/{port_id}")["binding:host_id"]), "the failover")
    assert any("The appliance is away" in fault for fault in cloud.status()["faults"])
    appliance.is_away = False
    wait_for(lambda: all("appliance" not in fault for fault in cloud.status()["faults"]), "the retry")
    cloud.settle()
    assert appliance.held[PortFirewall.kind, port_id][0] == successor.wanted(PortFirewall)[port_id]


def test_an_add_on_may_publish_and_withdraw_values_itself(cloud):
    host, drivers = cloud.join("a"), NotificationDriverManager(Settings(), "own")
    value = QosBinding("some", "policy")

    cloud.call(cloud.server.database.write(lambda tx: drivers.publish(tx, value, to=host_topic(host.id))))
    cloud.start().settle()
    assert host.wanted(QosBinding) == {"some": value}

    cloud.call(cloud.server.database.write(lambda tx: drivers.withdraw(tx, QosBinding, "some")))
    cloud.settle()
    assert host.wanted(QosBinding) == {}


def test_a_driver_that_raises_refuses_the_whole_change(cloud, start, install):
    install(GROUP, "refusing", Refusing)
    start("message_queue, refusing")

    cloud.member.refused(503, "POST", f"/{GROUPS}", {"firewall_group": shut(cloud)})

    assert [group["name"] for group in cloud.member.get(f"/{GROUPS}")] == ["default"]
    assert all(task["data_type"] != PortFirewall.kind for task in cloud.rows(tasks))


def test_an_unknown_driver_stops_the_start(start):
    with pytest.raises(
        NetmusterError, match=r"neutron.conf: \[fwaas\] notification_drivers names rabbit.*log, message_queue"
    ):
        start("rabbit")
