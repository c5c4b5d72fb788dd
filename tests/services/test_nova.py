"""What Nova is told, with a listener in its place. `make openstack` has the real one."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from netmuster.client.waiting import wait_for
from netmuster.services.nova.server.tables import events

HOST = "binding:host_id"


class Nova(ThreadingHTTPServer):
    def __init__(self, cloud):
        super().__init__(("127.0.0.1", 0), Events)
        self.cloud, self.taken = cloud, []
        self.status_for = lambda server_ids: 200
        self.account = {
            "auth_type": "admin_token",
            "token": "t",
            "endpoint": f"http://127.0.0.1:{self.server_port}/v2.1",
        }

    def port(self, network, host="a"):
        values = {"device_id": str(uuid.uuid4()), "device_owner": "compute:nova", HOST: host}
        return self.cloud.admin.create("ports", values, network_id=network["id"])

    def news(self):
        """All since the last call, once there is no more to come."""
        self.cloud.settle()
        wait_for(lambda: not self.cloud.rows(events), "the events to be sent")
        taken, self.taken = self.taken, []
        return [each["name"].removeprefix("network-") for each in taken]


class Events(BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.path == "/v2.1/os-server-external-events"
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["events"]
        status = self.server.status_for({each["server_uuid"] for each in sent})
        self.server.taken += sent if status < 300 else []
        self.send_response(status)
        self.end_headers()
        self.wfile.write(
            json.dumps({"events": [each | {"code": 404 if status == 207 else 200} for each in sent]}).encode()
        )

    def log_message(self, *arguments):
        pass


@pytest.fixture
def nova(cloud):
    with Nova(cloud) as nova:
        threading.Thread(target=nova.serve_forever, args=[0.01]).start()
        cloud.start(nova=nova.account)
        cloud.join("a")
        yield nova
        nova.shutdown()


def test_only_nova_s_ports_are_taps_and_only_while_it_is_configured(cloud, nova):
    network = cloud.admin.create("networks")
    port, other = nova.port(network), cloud.admin.create("ports", {HOST: "a"}, network_id=network["id"])

    assert [it["binding:vif_type"] for it in (port, other, nova.port(network, "none"))] == [
        "tap",
        "bridge",
        "binding_failed",
    ]
    assert port["binding:vif_details"]["mac_address"] == "fe" + port["mac_address"][2:]
    for section in (nova.account | {"vif_type": "bridge"}, {"region_name": "RegionOne"}):
        cloud.start(nova=section)
        assert cloud.admin.get(f"/ports/{port['id']}")["binding:vif_type"] == "bridge"


def test_each_of_the_four_events(cloud, nova):
    admin, _ = cloud.admin, cloud.join("b")
    public, _ = admin.network_with_subnet("172.16.0.0/16", {"router:external": True}, enable_dhcp=False)
    interface = admin.router_port(router=admin.create("routers", external_gateway_info={"network_id": public["id"]}))
    admin.create("ports", {HOST: "a"}, network_id=interface["network_id"], device_owner="compute:x", device_id="no id")

    port = nova.port({"id": interface["network_id"]})
    wait_for(lambda: nova.taken, "the first event")
    own = {"server_uuid": port["device_id"], "tag": port["id"], "status": "completed"}
    assert (list(nova.taken), nova.news()) == ([own | {"name": "network-vif-plugged"}], ["vif-plugged"])

    floating = admin.create("floatingips", floating_network_id=public["id"], port_id=port["id"])
    assert nova.news() == ["changed"]
    admin.delete("floatingips", floating["id"])
    assert nova.news() == ["changed"]
    admin.expect(201, "POST", f"/ports/{port['id']}/bindings", {"binding": {"host": "b"}})
    assert nova.news() == ["vif-plugged"]
    admin.expect(200, "PUT", f"/ports/{port['id']}/bindings/b/activate")
    assert nova.news() == ["changed"]
    admin.expect(204, "DELETE", f"/ports/{port['id']}/bindings/a")
    admin.update("ports", port["id"], admin_state_up=False)
    assert nova.news() == ["changed", "vif-unplugged"]
    admin.delete("ports", port["id"])
    assert nova.news() == ["vif-deleted"]


def test_events_wait_in_order_through_an_outage_and_a_restart(cloud, nova, caplog):
    nova.status_for = lambda _: 503
    port = nova.port(cloud.admin.create("networks"))
    for is_up in (False, True):
        cloud.settle()
        cloud.admin.update("ports", port["id"], admin_state_up=is_up)
    cloud.settle()
    cloud.admin.delete("ports", port["id"])
    wait_for(lambda: "Nova answers 503" in json.dumps(cloud.status()), "status to say so")

    cloud.start(nova=nova.account)
    nova.status_for = lambda _: 207

    assert nova.news() == ["vif-plugged", "vif-unplugged", "changed", "vif-plugged", "vif-deleted"]
    assert f"Nova knows no server {port['device_id']}" in caplog.text


def test_a_server_that_nova_fails_on_holds_up_no_other(cloud, nova):
    nova.status_for = lambda _: 503
    bad, good = (nova.port(cloud.admin.create("networks")) for _ in range(2))
    cloud.settle()

    nova.status_for = lambda server_ids: 500 if bad["device_id"] in server_ids else 200

    wait_for(lambda: bad["device_id"] in json.dumps(cloud.status()), "status to name it")
    assert [each["tag"] for each in nova.taken] == [good["id"]]
    assert [row["tag"] for row in cloud.rows(events)] == [bad["id"]]
