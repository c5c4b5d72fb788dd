from dataclasses import replace

import pytest

from netmuster.client.waiting import wait_for
from netmuster.model.wanted import Port, Relay
from netmuster.scheduler.handover import Situation, Step, advance
from netmuster.services.lbaas.agent import role
from tests.server.test_relocations import relocate

RELAYING = Situation(False, True, True, False, False, 0, can_relay=True, open_connections=3, grace_time=60)


@pytest.mark.parametrize(
    ("step", "facts", "following"),
    [
        (Step.LINGER, {"waited": 59}, Step.LINGER),
        (Step.LINGER, {"waited": 59, "source_is_alive": False}, Step.LINGER),
        (Step.LINGER, {"waited": 61}, Step.CUT),
        (Step.LINGER, {"can_relay": False}, Step.DONE),
        (Step.LINGER, {"open_connections": 0, "waited": 1}, Step.LINGER),
        (Step.LINGER, {"open_connections": 0, "waited": 3}, Step.DONE),
        (Step.LINGER, {"open_connections": None, "waited": 29}, Step.LINGER),
        (Step.LINGER, {"open_connections": None, "waited": 31}, Step.DONE),
        (Step.PACK_REST, {"waited": 31}, Step.LINGER),
        (Step.PACK_REST, {"waited": 31, "can_relay": False}, Step.DONE),
        (Step.CUT, {"waited": 1}, Step.CUT),
        (Step.CUT, {"open_connections": 0}, Step.DONE),
        (Step.CUT, {"waited": 4}, Step.DONE),
    ],
)
def test_how_long_connections_linger(step, facts, following):
    assert advance(step, replace(RELAYING, **facts)) == following


@pytest.fixture
def fleet(cloud, monkeypatch):
    """Two pools on the first of two hosts. Their clients never leave by themselves."""
    report = role._of_relay
    monkeypatch.setattr(role, "_of_relay", lambda it, _: report(it, 0 if it.relay and it.relay.is_over else 7))
    a = cloud.join("a", roles="lbaas")
    _, subnet = cloud.admin.network_with_subnet()
    for _ in range(2):
        where = {"subnet_id": subnet["id"], "protocol": "TCP"}
        pool = cloud.admin.create("lb/pools", where, name="db", lb_method="SOURCE_IP")
        cloud.admin.create("lb/vips", where, pool_id=pool["id"], protocol_port=80)
    return a


def test_a_drain_moves_the_rest_says_what_it_waits_for_and_keeps_to_its_limit(cloud, fleet):
    a, b = fleet, cloud.join("b", roles="lbaas")
    asked = {"kind": "drain", "host_id": a.id}
    path = f"/relocations/{cloud.admin.create('relocations', asked, at_once=1, grace_time=3600)['id']}"

    both = "Still open: 7 connections of pool db on a, 7 connections of pool db on a. What is left at "
    wait_for(lambda: both in (cloud.admin.get(path)["status_description"] or ""), "both to linger")
    assert any(it.startswith(f"The drain of a is waiting. {both}") for it in cloud.admin.get("/status")["warnings"])
    assert (cloud.admin.get(path)["moved"], len(a.wanted(Port)), len(b.wanted(Port))) == (2, 4, 2)
    assert len(cloud.admin.get("/ports?device_owner=neutron:LOADBALANCER")) == 2
    assert cloud.admin.create("relocations", asked)["grace_time"] == 3600  # Watching it again leaves that.
    cloud.admin.expect(400, "POST", "/relocations", {"relocation": asked | {"grace_time": -1}})

    relocate(cloud, grace_time=0, **asked)
    cloud.settle()
    assert sum("closed 7 connections of pool db on a" in it for it in cloud.events("drain")) == 2
    assert (a.wanted(Port), a.wanted(Relay), b.wanted(Relay)) == ({}, {}, {})


def test_a_host_of_an_earlier_release_is_not_waited_for(cloud, fleet, monkeypatch):
    present = role.LbaasRole.configurations

    def configurations(self, specs):
        is_old = self.settings.default.host == "b"
        return {key: value for key, value in present(self, specs).items() if not (is_old and key == Relay.ABILITY)}

    monkeypatch.setattr(role.LbaasRole, "configurations", configurations)
    b = cloud.join("b", roles="lbaas")

    done = relocate(cloud, kind="drain", host_id=fleet.id)
    assert (done["moved"], done["grace_time"]) == (2, 300)
    cloud.admin.update("hosts", fleet.id, cordoned=False)
    assert relocate(cloud, kind="drain", host_id=b.id)["moved"] == 2
