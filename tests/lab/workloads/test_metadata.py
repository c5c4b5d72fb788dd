"""The metadata proxy, with real callers."""

import hmac
import json
import sys

import pytest

from netmuster.client.waiting import wait_for
from netmuster.server.transport import tls
from tests.lab.workloads.metadata import ADDRESS, SECRET, SETTINGS, call, instance_seen, service
from tests.support.packets import TCP, Packet
from tests.support.tenants import Tenant

pytestmark = pytest.mark.slow

_SEND = "import socket, sys; s = socket.socket(socket.AF_PACKET, socket.SOCK_RAW); s.bind(('eth0', 0))\n"
_SEND += "for frame in sys.argv[1:]: s.send(bytes.fromhex(frame))"


def instance(site, name):
    port = site.api.update("ports", site.api.find("ports", name)["id"], device_id=f"id-of-{name}")
    site.settle()
    return port


def test_it_names_the_caller_on_isolated_and_routed_networks_and_follows_a_failover(start_site):
    site = start_site({"server": SETTINGS})
    site.api.update("hosts", site.host("host3")["id"], cordoned=True)
    tenant = Tenant(site, "shop")
    isolated, routed = site.network("10.0.0.0/24"), tenant.network("10.0.0.0/24")
    router = site.router(routed)
    address = site.guest("alone", "host3", isolated)
    tenant.guest("behind", "host3", routed, address=address)
    site.settle()

    with service(site):
        assert call(site, "alone") is None
        port, _ = instance(site, "alone"), instance(site, "behind")
        forged = (
            "X-Instance-ID: id-of-behind\r\nx_tenant_id: 1\r\nX-Forwarded-For: 1.1.1.1\r\nX-Metadata-Provider: p\r\n"
        )
        smuggled = "GET /second HTTP/1.1\r\n\r\n"
        status, body = call(site, "alone", f"POST /a?b=c HTTP/1.1\r\n{forged}Content-Length: 2\r\n\r\nhi{smuggled}")
        assert (status, json.loads(body)) == (
            200,
            {
                "path": "/a?b=c",
                "body": "hi",
                "headers": {
                    "Content-Length": ["2"],
                    "Host": ["198.19.0.1:8775"],
                    "X-Forwarded-For": [address],
                    "X-Instance-ID": ["id-of-alone"],
                    "X-Tenant-ID": [port["project_id"]],
                    "X-Instance-ID-Signature": [hmac.new(SECRET.encode(), b"id-of-alone", "sha256").hexdigest()],
                },
            },
        )
        assert instance_seen(site, "behind") == "id-of-behind"
        for request in ("CONNECT 198.19.0.1:9696", "GET http://198.19.0.1:9696/", "GET /a/%2e%2e/b"):
            assert call(site, "alone", f"{request} HTTP/1.1\r\n\r\n")[0] == 400
        assert not site.reaches("behind", ADDRESS)

        for guest, work in (("alone", isolated), ("behind", router)):
            wait_for(lambda work=work: site.standby(work), "a standby")
            site.settle()
            site.fault(lost := site.where(work), "power-off")
            wait_for(lambda guest=guest: instance_seen(site, guest) == f"id-of-{guest}", "the standby's proxy")
            site.heal(lost)

    assert call(site, "alone")[0] == 503


def test_no_guest_can_pose_as_another_by_its_address(start_site):
    site = start_site(SETTINGS, hosts=1)
    tenant = Tenant(site)
    network, front, back = (tenant.network(cidr) for cidr in ("10.0.0.0/24", "10.1.0.0/24", "10.0.0.0/24"))
    router, own_router = site.router(network, front), site.router(back)
    victims = tenant.guest("victim", "host1", network, address="10.0.0.7")
    victim = instance(site, "victim")
    tenant.guest("beside", "host1", network, groups=[])
    tenant.change("beside", port_security_enabled=False)
    instance(site, "beside")
    # This one has the victim's address by right, behind a router that has the victim's MAC.
    tenant.guest("afar", "host1", back, address=victims)
    twin = site.api.create("ports", network_id=front["id"], mac_address=victim["mac_address"])
    site.api.call("PUT", f"/routers/{own_router['id']}/add_router_interface", {"port_id": twin["id"]})
    site.api.update("routers", own_router["id"], routes=[{"destination": f"{ADDRESS}/32", "nexthop": "10.1.0.1"}])
    way_back = {"destination": f"{victims}/32", "nexthop": twin["fixed_ips"][0]["ip_address"]}

    def half_open():
        return site.out("host1", "ip", "netns", "exec", f"qrouter-{router['id']}", "ss", "-Htn", "state", "syn-recv")

    with service(site):
        assert [instance_seen(site, name) for name in ("victim", "beside")] == ["id-of-victim", "id-of-beside"]

        (gateway,) = site.api.list("ports", device_id=router["id"], network_id=network["id"])
        site.run("victim", "ip", "link", "set", "dev", "eth0", "arp", "off", "down")
        own = tenant.ports["beside"]
        forged = Packet(victims, ADDRESS, TCP, 40000, 80).frame(victim["mac_address"], gateway["mac_address"], b"")
        tags = "", "81000000", "88a80000", "8100000081000000", "8100000088a80000", "88a8000081000000"
        site.run("beside", "ip", "address", "flush", "dev", "eth0")
        honest = Packet(own["fixed_ips"][0]["ip_address"], ADDRESS, TCP, 40001, 80)
        frames = [forged[:12].hex() + tag + forged[12:].hex() for tag in tags]
        site.run(
            "beside",
            sys.executable,
            "-c",
            _SEND,
            *frames,
            honest.frame(own["mac_address"], gateway["mac_address"], b"").hex(),
        )
        assert ":40000" not in wait_for(half_open, "the honest packet")

        site.api.update("routers", router["id"], routes=[way_back])
        site.settle()
        assert site.reaches("afar", "10.1.0.1")
        # Its own router would answer it first.
        site.run("host1", "ip", "-netns", f"qrouter-{own_router['id']}", "address", "del", f"{ADDRESS}/32", "dev", "lo")
        assert call(site, "afar") is None


def test_a_host_may_have_the_settings_and_the_service_tls_and_without_them_it_is_off(start_site, tmp_path):
    (tmp_path / "ca.pem").write_text(tls.certificate_of(authority := tls.new_authority()))
    (tmp_path / "service.pem").write_bytes(tls.new_server_certificate(authority, ["198.19.0.1"]))
    own = f"{SETTINGS}[DEFAULT]\nnova_metadata_protocol = https\nauth_ca_cert = {tmp_path}/ca.pem\n"
    site = start_site({"host1": own}, hosts=1)
    network = site.network()
    site.guest("alice", "host1", network)
    instance(site, "alice")
    with service(site, tmp_path / "service.pem"):
        assert instance_seen(site, "alice") == "id-of-alice"

        (tmp_path / "host1.ini").write_text("")
        site.fault("host1", "kill")
        site.heal("host1")

        assert call(site, "alice") is None
    inside = "ip", "netns", "exec", f"qdhcp-{network['id']}", "sh", "-c"
    left = site.out("host1", *inside, "ip address; nft list tables; cat /run/netmuster/namespaces/qdhcp-*/options")
    assert [word for word in (ADDRESS, "metadata") if word in left + site.out("host1", "nft", "list", "tables")] == []
