import logging

import pytest

from netmuster.extensions.server import NotificationDriver
from netmuster.extensions.server.notifications import GROUP
from netmuster.model.errors import NetmusterError, Unavailable
from netmuster.model.settings_file import load_settings
from netmuster.server.store.tables import tasks
from netmuster.services.firewall.model import PortFirewall

GROUPS = "fwaas/firewall_groups"


class Refusing(NotificationDriver):
    def publish(self, tx, value, to, along_with):
        raise Unavailable("ServiceUnavailable", "The appliance is away.")

    def withdraw(self, tx, type, id):
        pass


@pytest.fixture
def start(cloud, tmp_path):
    def start(drivers):
        (tmp_path / "neutron.conf").write_text(f"[fwaas]\nnotification_drivers = {drivers}\n")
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
