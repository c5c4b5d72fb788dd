"""What a tenant might have built, for the console to show."""

from types import SimpleNamespace

from tests.support.balancers import Octavia, listener, pool


def shop(cloud, host="a"):
    """Two tiers behind a router, a load balancer with a floating IP, and a port on a network that is shared."""
    admin, member = cloud.admin, cloud.member
    outside = {"name": "public", "router:external": True}
    public, _ = admin.network_with_subnet("203.0.113.0/24", outside, enable_dhcp=False)
    common, _ = admin.network_with_subnet("10.9.0.0/24", {"name": "backups", "shared": True})
    router = member.create("routers", name="edge", external_gateway_info={"network_id": public["id"]})
    front, front_subnet = member.network_with_subnet("10.1.0.0/24", {"name": "front"})
    back, back_subnet = member.network_with_subnet("10.2.0.0/24", {"name": "back"})
    for subnet in (front_subnet, back_subnet):
        member.expect(200, "PUT", f"/routers/{router['id']}/add_router_interface", {"subnet_id": subnet["id"]})
    group = member.create("security-groups", name="web")
    rule = {"direction": "ingress", "protocol": "tcp", "port_range_min": 80, "port_range_max": 80}
    member.create("security-group-rules", rule, security_group_id=group["id"], remote_ip_prefix="0.0.0.0/0")

    def port(name, network, **more):
        made = member.create("ports", name=name, network_id=network["id"], **more)
        return admin.update("ports", made["id"], {"binding:host_id": host})

    web, db = port("web", front, security_groups=[group["id"]]), port("db", back)
    port("archiver", common)
    floating = member.create("floatingips", floating_network_id=public["id"], port_id=web["id"])
    members = pool({"address": web["fixed_ips"][0]["ip_address"], "protocol_port": 80})
    balancer = Octavia(member).create(
        "loadbalancers", name="shop", vip_subnet_id=front_subnet["id"], listeners=[listener(80, members)]
    )
    member.create("floatingips", floating_network_id=public["id"], port_id=balancer["vip_port_id"])
    spare = member.create("floatingips", floating_network_id=public["id"])
    forwarding = {"internal_port_id": db["id"], "internal_ip_address": db["fixed_ips"][0]["ip_address"]}
    forwarding |= {"protocol": "tcp", "external_port": 2222, "internal_port": 22}
    member.create(f"floatingips/{spare['id']}/port_forwardings", forwarding)
    made = {"public": public, "common": common, "router": router, "front": front, "back": back, "group": group}
    return SimpleNamespace(**made, web=web, db=db, floating=floating, balancer=balancer, forwarder=spare)
