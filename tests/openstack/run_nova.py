"""The real Nova, Keystone and Placement on netmuster. Not named test_*, since `make openstack` is what runs it."""

import json
import re
import statistics
from dataclasses import replace

import pytest

from netmuster.client.waiting import wait_for
from netmuster.lab import guests
from tests.lab.workloads.metadata import call
from tests.lab.workloads.names import addresses_of
from tests.openstack.programs import IMAGE
from tests.openstack.stack import COMPUTES
from tests.support.http import Caller

pytestmark = pytest.mark.timeout(1200)

PING_SECONDS = 0.002


class Server:
    """One of Nova's, which a member has booted."""

    def __init__(self, stack, owner, name, **values):
        self._stack, self._owner, self.name = stack, owner, name
        self._admin = stack.log_in("admin", "admin")
        body = {"server": {"name": name, "imageRef": IMAGE["id"], "flavorRef": "1"} | values}
        self._path = f"/servers/{stack.nova(owner, 'POST', '/servers', body)['id']}"
        self.id = self.settled()["id"]
        with stack.site.lab.changing() as layout:
            layout.guests[name] = "server"  # Where the stand-in for QEMU keeps it.
        self.address = guests.start_dhcp_client(stack.site.lab, name)

    def call(self, method, path="", body=None):
        return self._stack.nova(self._owner, method, self._path + path, body)

    def settled(self):
        def shown():
            server = self._stack.nova(self._admin, "GET", self._path)
            assert "fault" not in server, server["fault"]
            return server["status"] == "ACTIVE" and not server["OS-EXT-STS:task_state"] and server

        return wait_for(shown, f"{self.name} to be ACTIVE", 120, 0.5)

    @property
    def host(self):
        return self.settled()["OS-EXT-SRV-ATTR:host"]

    def addresses(self):
        """As Nova has them cached, which only an event or its own request renews."""
        return {each["addr"] for own in self.call("GET")["addresses"].values() for each in own}

    def migrate(self):
        source, body = self.host, {"os-migrateLive": {"host": None, "block_migration": "auto"}}
        self._stack.nova(self._admin, "POST", f"{self._path}/action", body)
        assert self.host != source, self._stack.log_of(f"nova-{source}")[-3000:]


def test_a_server_boots_gains_an_interface_and_a_floating_ip_migrates_and_goes(stack):
    site, login = stack.site, stack.account("ann", "shop", "member")
    api = stack.network(login)
    (front, subnet), (back, _) = api.network_with_subnet("10.1.0.0/24"), api.network_with_subnet("10.2.0.0/24")
    router = api.create("routers", external_gateway_info={"network_id": stack.public["id"]})
    api.expect(200, "PUT", f"/routers/{router['id']}/add_router_interface", {"subnet_id": subnet["id"]})
    group = api.create("security-groups", name="web")
    for rule in ({"protocol": "icmp"}, {"protocol": "tcp", "port_range_min": 7000, "port_range_max": 7000}):
        api.create("security-group-rules", rule, security_group_id=group["id"], direction="ingress")
    for name, network in (("peer", front), ("behind", back)):
        guests.add_guest(site.lab, name, "host3", network["id"])

    vm = Server(stack, login, "web1", networks=[{"uuid": front["id"]}], security_groups=[{"name": "web"}])

    (port,) = site.api.list("ports", device_id=vm.id)
    assert (port["binding:vif_type"], port["binding:host_id"], port["status"]) == ("tap", vm.host, "ACTIVE")
    with site.telling_callers("web1", 7000, 7001):
        assert [bool(site.call("peer", vm.address, each)) for each in (7000, 7001)] == [True, False]
    assert addresses_of(site, "peer", "web1") == {vm.address}
    status, body = call(site, "web1", "GET /openstack/latest/meta_data.json HTTP/1.1\r\n\r\n")
    assert (status, json.loads(body)["uuid"]) == (200, vm.id)
    # Another project's port that names this server is not answered for it.
    other = stack.network(stack.account("mallory", "elsewhere", "member"))
    guests.add_guest(site.lab, "thief", "host3", other.network_with_subnet()[0]["id"])
    other.update("ports", other.get("/ports?name=thief")[0]["id"], device_id=vm.id)
    site.settle()
    assert call(site, "thief", "GET /openstack/latest/meta_data.json HTTP/1.1\r\n\r\n")[0] == 404
    site.api.delete("ports", site.api.find("ports", "thief")["id"])

    attached = vm.call("POST", "/os-interface", {"interfaceAttachment": {"net_id": back["id"]}})
    second = attached["fixed_ips"][0]["ip_address"]
    site.run("web1", "ip", "address", "add", f"{second}/24", "dev", "eth1")
    site.await_reach("behind", second)

    floating = api.create("floatingips", floating_network_id=stack.public["id"], port_id=port["id"])
    site.await_reach("outside", public := floating["floating_ip_address"])
    wait_for(lambda: vm.addresses() == {vm.address, second, public}, "Nova to hear of the floating IP")

    for announces, how, runs in (("yes", "the guest announces itself, as QEMU's do", 6), ("no", "it is silent", 4)):
        vm.call("POST", "/metadata", {"metadata": {"announces": announces}})
        gaps = []
        for _ in range(runs):
            with site.traffic("outside", "gaps", PING_SECONDS, public) as seen:
                vm.migrate()
                site.await_reach("outside", public)
            gaps.append(round(seen["gap"] * 1000))
            for client, address in (("peer", vm.address), ("behind", second)):
                assert site.reaches(client, address)
            bindings = site.api.call("GET", f"/ports/{port['id']}/bindings")["bindings"]
            assert [(each["host"], each["status"]) for each in bindings] == [(vm.host, "ACTIVE")]
        print(f"\nGap at a live migration where {how}: {statistics.median(gaps):g} ms, the median of {sorted(gaps)}")
    assert call(site, "web1", "GET /openstack HTTP/1.1\r\n\r\n")[0] == 200

    # Nova detaches an interface when it hears that its port has gone, also if netmuster is killed before it can say so.
    with stack.nova_unreachable():
        api.delete("ports", attached["port_id"])
        stack.restart_netmuster()
    wait_for(lambda: "eth1" not in site.links("web1"), "Nova to detach the interface", 60)

    vm.call("DELETE")
    wait_for(lambda: not site.api.list("ports", device_id=vm.id), "its port to be deleted", 60)
    assert not site.reaches("outside", public)
    wait_for(lambda: not any(f"tap{port['id'][:11]}" in site.links(host) for host in COMPUTES), "its tap to go")
    logs = "".join(map(stack.log_of, ("compute", "conductor", *(f"nova-{host}" for host in COMPUTES))))
    assert re.findall(r" ERROR nova\S+ \[None .*", logs) == []


def test_a_service_token_carries_an_expired_token_and_one_with_access_rules(stack):
    user, service = stack.account("bob", "tokens", "member"), stack.log_in("nova", "service")
    (bob,), vouched = stack.log_in("admin", "admin").get("/v3/users?name=bob"), {"X-Service-Token": service.token}

    def log_in_with(**values):
        made = user.create(f"v3/users/{bob['id']}/application_credentials", **values)
        identity = {"methods": ["application_credential"], "application_credential": made}
        reply = Caller(user.url).request("POST", "/v3/auth/tokens", {"auth": {"identity": identity}})
        return stack.network(replace(user, token=reply.headers["X-Subject-Token"]))

    narrow = log_in_with(name="narrow", access_rules=[{"service": "network", "method": "GET", "path": "/v2.0/ports"}])
    narrow.expect(200, "GET", "/ports")
    narrow.expect(401, "GET", "/networks")
    narrow.expect(401, "GET", "/networks", headers={"X-Service-Token": user.token})
    narrow.expect(200, "GET", "/networks", headers=vouched)

    expired = stack.network(stack.expired_login("bob", "tokens"))
    expired.expect(401, "GET", "/networks")
    expired.expect(401, "GET", "/networks", headers={"X-Service-Token": user.token})
    expired.expect(200, "GET", "/networks", headers=vouched)
    expired.expect(401, "GET", "/networks")
    stack.network(user).expect(401, "GET", "/networks", headers={"X-Service-Token": "junk"})
