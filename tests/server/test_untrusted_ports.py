"""Which of routers' and pools' ports are trusted, and what follows for floating IPs."""

import sqlite3
from contextlib import closing

import pytest

from netmuster.model.confinement import Confinement
from netmuster.model.settings import Settings
from netmuster.server.app import offline
from netmuster.server.app.plugins import installed_plugins
from netmuster.server.store import engines
from netmuster.server.store.tables import ports
from netmuster.services.routers.server.tables import floating_ips
from tests.released.record import HERE
from tests.support.cloud import Cloud

INTERFACE, VIP = "network:router_interface", "neutron:LOADBALANCER"
OF_ANOTHER_PROJECT = "UPDATE networks SET shared = 1, project_id = 'other' WHERE NOT external;"
NOT_THE_GATEWAY = "UPDATE subnets SET gateway_ip = NULL;"
A_NEIGHBOURS_FLOATING_IP = "UPDATE floating_ips SET project_id = 'neighbour';"


def connect(caller, router, **interface):
    return caller.expect(200, "PUT", f"/routers/{router['id']}/add_router_interface", interface)["port_id"]


def test_only_a_port_that_the_networks_owner_did_not_put_there_is_confined(cloud):
    host, admin, tenant = cloud.join("a"), cloud.admin, cloud.member
    shared, subnet = admin.network_with_subnet("10.5.0.0/24", {"shared": True})
    own, _ = tenant.network_with_subnet()
    visitor, at_home, granted = (tenant.create("ports", network_id=it["id"]) for it in (shared, own, shared))
    connect(tenant, tenant.create("routers"), port_id=visitor["id"])
    connect(tenant, tenant.create("routers"), port_id=at_home["id"])
    connect(admin, tenant.create("routers"), port_id=granted["id"])
    connect(admin, tenant.create("routers"), subnet_id=subnet["id"])
    where = {"subnet_id": subnet["id"], "protocol": "TCP"}
    pool = tenant.create("lb/pools", lb_method="ROUND_ROBIN", **where)
    vip = tenant.create("lb/vips", pool_id=pool["id"], protocol_port=80, **where)

    cloud.settle()

    assert {id: each.sources for id, each in host.wanted(Confinement).items()} == {
        visitor["id"]: (visitor["fixed_ips"][0]["ip_address"],),
        vip["port_id"]: (vip["address"],),
    }
    for id in (visitor["id"], vip["port_id"]):
        for freedom in ({"port_security_enabled": False}, {"allowed_address_pairs": [{"ip_address": "0.0.0.0/0"}]}):
            tenant.refused(403, "PUT", f"/ports/{id}", {"port": freedom})


def test_an_untrusted_interface_carries_no_other_projects_floating_ip(cloud):
    admin, tenant, neighbour = cloud.admin, cloud.member, cloud.account("member", "neighbour")
    public, _ = admin.network_with_subnet("172.16.0.0/24", {"router:external": True})
    shared, subnet = admin.network_with_subnet("10.5.0.0/24", {"shared": True})
    gateway = {"external_gateway_info": {"network_id": public["id"]}}
    router = tenant.create("routers", gateway)
    interface = connect(tenant, router, port_id=tenant.create("ports", network_id=shared["id"])["id"])

    def chosen_for(caller):
        port = caller.create("ports", network_id=shared["id"])
        body = {"floatingip": {"floating_network_id": public["id"], "port_id": port["id"]}}
        reply = caller.request("POST", "/floatingips", body)
        return reply.json()["floatingip"]["router_id"] if reply.ok else reply.status_code

    assert (chosen_for(neighbour), chosen_for(tenant)) == (404, 404)
    admin.update("ports", interface, port_security_enabled=False)
    assert (chosen_for(neighbour), chosen_for(tenant)) == (404, router["id"])
    proper = admin.create("routers", gateway)
    connect(admin, proper, subnet_id=subnet["id"])
    assert (chosen_for(neighbour), chosen_for(tenant)) == (proper["id"], proper["id"])


@pytest.mark.parametrize(
    ("changes", "untrusted", "is_associated"),
    [
        (NOT_THE_GATEWAY + A_NEIGHBOURS_FLOATING_IP, set(), True),
        (OF_ANOTHER_PROJECT + A_NEIGHBOURS_FLOATING_IP, {VIP}, True),
        (OF_ANOTHER_PROJECT + NOT_THE_GATEWAY, {INTERFACE, VIP}, True),
        (OF_ANOTHER_PROJECT + NOT_THE_GATEWAY + A_NEIGHBOURS_FLOATING_IP, {INTERFACE, VIP}, False),
    ],
    ids=["at home", "the gateway", "a visitor", "a visitor with a neighbour's floating IP"],
)
def test_stored_ports_are_judged_at_the_upgrade(tmp_path, new_database, changes, untrusted, is_associated):
    (dump,), old = HERE.glob("0009-*.sql"), tmp_path / "netmuster.db"
    with closing(sqlite3.connect(old)) as connection:
        connection.executescript(dump.read_text() + changes)
    if url := new_database():
        offline.restore(engines.file_url(old), engines.parse_url(url), tmp_path, installed_plugins(Settings()), False)

    with closing(Cloud(tmp_path, url)) as cloud:
        stored, (floating,) = cloud.start().rows(ports), cloud.rows(floating_ips)

    assert {port["device_owner"] for port in stored if port["untrusted"]} == untrusted
    assert [port["port_security_enabled"] for port in stored if port["device_owner"] == VIP] == [VIP in untrusted]
    assert bool(floating["router_id"]) == is_associated


def test_port_security_cannot_be_turned_on_where_it_would_hold_nothing(cloud):
    port = cloud.member.router_port()

    error = cloud.member.refused(409, "PUT", f"/ports/{port['id']}", {"port": {"port_security_enabled": True}})

    assert "port_security_enabled" in error["message"]
