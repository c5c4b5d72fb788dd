"""A port's minimum bandwidth, and what a scheduler has booked for it in Placement."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from netmuster.lab.processes import free_port
from netmuster.services.placement.server.client import PlacementClient
from tests.support.cloud import Cloud
from tests.support.placement import Placement

pytestmark = pytest.mark.slow

EGRESS, INGRESS = "NET_BW_EGR_KILOBIT_PER_SEC", "NET_BW_IGR_KILOBIT_PER_SEC"
PROFILE, REFUSED = "binding:profile", "QosPlacementAllocationUpdateConflict"


@pytest.fixture(scope="module")
def placement(tmp_path_factory):
    placement = Placement(tmp_path_factory.mktemp("placement")).start()
    yield placement
    placement.stop()


@pytest.fixture(scope="module")
def cloud(tmp_path_factory, new_database):
    with closing(Cloud(tmp_path_factory.mktemp("server"), new_database())) as cloud:
        yield cloud


class Instance:
    """Booked as Nova does it: a CPU, and 100 of a provider's 1,000 kbit/s for each port."""

    def __init__(self, cloud, placement, by="ports", ports=1):
        self.api, self.member, self.placement = cloud.admin, cloud.member, placement
        self.provider = placement.call("POST", "/resource_providers", {"name": str(uuid.uuid4())})["uuid"]
        inventories = {name: {"total": 1000} for name in (EGRESS, INGRESS, "VCPU")}
        path = f"/resource_providers/{self.provider}/inventories"
        placement.call("PUT", path, {"inventories": inventories, "resource_provider_generation": 0})
        self.id = placement.allocate({self.provider: {EGRESS: 100 * ports, "VCPU": 1}})
        self.policy = self.new_policy(100)
        chosen = {"qos_policy_id": self.policy}
        self.network = self.member.create("networks", **chosen if by == "networks" else {})["id"]
        self.ports = [self._bind(chosen if by == "ports" else {}) for _ in range(ports)]

    def _bind(self, chosen):
        id = self.member.create("ports", network_id=self.network, **chosen)["id"]
        profile = {"allocation": {self.api.get(f"/ports/{id}")["resource_request"]["same_subtree"][0]: self.provider}}
        self.api.update("ports", id, device_id=self.id, device_owner="compute:nova", **{PROFILE: profile})
        return id

    def new_policy(self, kbps, direction="egress"):
        id = self.api.create("qos/policies", shared=True)["id"]
        self.api.create(f"qos/policies/{id}/minimum_bandwidth_rules", min_kbps=kbps, direction=direction)
        return id

    def request(self, by, kbps):
        if by == "rules":
            (rule,) = self.api.get(f"/qos/policies/{self.policy}")["rules"]
            path = f"/qos/policies/{self.policy}/minimum_bandwidth_rules/{rule['id']}"
            return "PUT", path, {"minimum_bandwidth_rule": {"min_kbps": kbps}}
        id = self.ports[0] if by == "ports" else self.network
        return "PUT", f"/{by}/{id}", {by[:-1]: {"qos_policy_id": self.new_policy(kbps)}}

    @property
    def booked(self):
        return self.placement.call("GET", f"/allocations/{self.id}")["allocations"][self.provider]["resources"]

    @property
    def asked(self):
        """What its first port asks for, whose allocation must name the same group."""
        port = self.api.get(f"/ports/{self.ports[0]}")
        groups = (port["resource_request"] or {}).get("request_groups", [])
        assert port[PROFILE]["allocation"] == {group["id"]: self.provider for group in groups}
        return [group["resources"] for group in groups]


@pytest.fixture
def linked(cloud, placement):
    return cloud.start(placement={"auth_type": "admin_token", "token": "admin", "endpoint": placement.url})


@pytest.mark.parametrize("by", ["ports", "networks", "rules"])
def test_a_changed_minimum_is_booked_or_refused(linked, placement, by):
    instance = Instance(linked, placement, "ports" if by == "ports" else "networks")

    assert linked.admin.refused(409, *instance.request(by, 5000))["type"] == REFUSED
    assert (instance.booked, instance.asked) == ({EGRESS: 100, "VCPU": 1}, [{EGRESS: 100}])

    for kbps in (900, 40):
        linked.admin.expect(200, *instance.request(by, kbps))
        assert (instance.booked, instance.asked) == ({EGRESS: kbps, "VCPU": 1}, [{EGRESS: kbps}])


def test_an_instance_s_ports_share_its_booking(linked, placement):
    instance = Instance(linked, placement, ports=3)
    first, second, _ = instance.ports

    linked.member.update("ports", first, qos_policy_id=instance.new_policy(300, "ingress"))
    assert instance.booked == {EGRESS: 200, INGRESS: 300, "VCPU": 1}
    linked.admin.refused(409, *instance.request("rules", 501))
    linked.admin.expect(200, *instance.request("rules", 500))
    assert instance.booked == {EGRESS: 1000, INGRESS: 300, "VCPU": 1}
    linked.member.update("ports", first, qos_policy_id=None)
    assert (instance.booked, instance.asked) == ({EGRESS: 1000, "VCPU": 1}, [])

    assert "names no provider" in linked.member.refused(409, *instance.request("ports", 5000))["message"]
    assert linked.member.refused(409, "PUT", f"/ports/{second}", {"port": {"device_id": ""}})["type"] == REFUSED


def test_a_booking_that_was_left_short_is_made_right_by_the_next_change(linked, placement):
    instance = Instance(linked, placement)
    profile = linked.admin.get(f"/ports/{instance.ports[0]}")[PROFILE]
    linked.admin.update("ports", instance.ports[0], **{PROFILE: {}})
    linked.admin.expect(200, *instance.request("ports", 5000))
    linked.admin.update("ports", instance.ports[0], **{PROFILE: profile})

    linked.admin.expect(200, *instance.request("ports", 200))

    assert (instance.booked, instance.asked) == ({EGRESS: 200, "VCPU": 1}, [{EGRESS: 200}])


def test_other_writes_go_on_while_placement_is_asked_and_a_lost_race_is_taken_back(linked, placement, monkeypatch):
    instance, rebook = Instance(linked, placement), PlacementClient.rebook
    is_asked, may_answer = threading.Event(), threading.Event()
    request = instance.request("ports", 700)

    def slowly(client, rebookings):
        is_asked.set()
        assert may_answer.wait(60)
        return rebook(client, rebookings)

    monkeypatch.setattr(PlacementClient, "rebook", slowly)
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(linked.member.refused, 404, *request)
        assert is_asked.wait(60)
        linked.admin.delete("qos/policies", request[2]["port"]["qos_policy_id"])
        may_answer.set()
        assert answer.result()["type"] == "QosPolicyNotFound"

    assert (instance.booked, instance.asked) == ({EGRESS: 100, "VCPU": 1}, [{EGRESS: 100}])


def test_without_placement_a_booked_minimum_stays(linked, placement):
    instance = Instance(linked, placement)

    linked.start(placement={"auth_type": "admin_token", "token": "admin", "endpoint": f"{placement.url}/elsewhere"})
    assert linked.admin.refused(409, *instance.request("ports", 200))["type"] == REFUSED
    linked.start(
        placement={"auth_type": "admin_token", "token": "admin", "endpoint": f"http://127.0.0.1:{free_port()}"}
    )
    linked.admin.refused(503, *instance.request("ports", 200))
    linked.start()
    assert "no [placement]" in linked.admin.refused(409, *instance.request("ports", 200))["message"]

    linked.admin.expect(200, *instance.request("ports", 100))
    assert instance.asked == [{EGRESS: 100}]
