"""A router on a network in an address scope needs a host that knows of scopes."""

from netmuster.agent.runtime.gate import review
from netmuster.client.waiting import wait_for
from netmuster.model.wanted import Port
from netmuster.services.routers.agent.role import L3Role
from netmuster.services.routers.model import ADDRESS_SCOPES


def test_a_host_without_scopes_shuts_the_ports_in_one_until_another_host_takes_the_router(cloud):
    admin, old = cloud.admin, cloud.new_host("old", token=cloud.admin.create("join_tokens", admit=True)["token"])
    (role,) = (it.builder for it in old.simulated.host.stages if isinstance(it.builder, L3Role))
    role.built_in_extensions = ()
    old.start()
    scope = admin.expect(201, "POST", "/address-scopes", {"address_scope": {"ip_version": 4}})["address_scope"]["id"]
    pool = admin.create("subnetpools", name="pool", prefixes=["10.0.0.0/8"])["id"]
    public = admin.create("networks", {"router:external": True})["id"]
    router = admin.create("routers", external_gateway_info={"network_id": public})
    plain = admin.router_port("172.16.0.0/24", router)

    def connect(cidr):
        subnet = admin.network_with_subnet(cidr, subnetpool_id=pool, enable_dhcp=False)[1]
        admin.expect(200, "PUT", f"/routers/{router['id']}/add_router_interface", {"subnet_id": subnet["id"]})

    def shut_on(host):
        cloud.settle()
        return set(review(host.wanted(Port).values(), {}, set())[0])

    connect("10.1.0.0/24")
    assert shut_on(old) == set()
    admin.update("subnetpools", pool, address_scope_id=scope)
    connect("10.2.0.0/24")
    admin.create("subnets", network_id=public, cidr="10.3.0.0/24", ip_version=4, subnetpool_id=pool, enable_dhcp=False)
    assert shut_on(old) == {port["id"] for port in admin.get(f"/ports?device_id={router['id']}")} - {plain["id"]}

    new = cloud.join("new")
    assert ADDRESS_SCOPES in new.agent("L3 agent")["configurations"]["extensions"]
    wait_for(lambda: cloud.assignments(router) == {"new": None}, "the router to move")
    admin.update("subnetpools", pool, address_scope_id=None)
    assert shut_on(new) == set()
