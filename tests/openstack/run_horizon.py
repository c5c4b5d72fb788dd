"""The real Horizon on netmuster, in Chromium. Not named test_*, since `make openstack` is what runs it."""

import pytest

from netmuster.client.waiting import wait_for
from netmuster.lab import guests
from tests.openstack.dashboard import Dashboard
from tests.support.browser import browser

pytestmark = pytest.mark.timeout(1200)


@pytest.fixture(scope="module")
def horizon(stack):
    with stack.horizon() as url, browser() as it:
        yield Dashboard(it, url)


@pytest.fixture
def page(horizon, tmp_path):
    yield horizon
    horizon.driver.save_screenshot(tmp_path / "last.png")


def test_a_member_builds_a_network_that_the_outside_reaches_and_takes_it_down(stack, page):
    site, api = stack.site, stack.network(stack.account("carol", "studio", "member"))
    page.log_in("carol")

    page.visit("project/networks/", "public")
    page.click("Create Network")
    page.fill("Create", net_name="teal", subnet_name="teal-v4", cidr="10.7.0.0/24")
    page.shows("teal-v4 10.7.0.0/24")
    (network,) = api.get("/networks?name=teal")

    page.visit("project/routers/")
    page.click("Create Router")
    page.fill("Create Router", name="edge", external_network="public")
    (router,) = api.get("/routers")
    page.visit(f"project/routers/{router['id']}/?tab=router_details__interfaces")
    page.click("Add Interface")
    page.fill("Submit", subnet_id="teal")
    page.shows("10.7.0.1")

    page.visit("project/security_groups/", "default")
    page.click("Create Security Group")
    page.fill("Create Security Group", name="pingable")
    page.click("Add Rule")
    page.fill("Add", rule_menu="All ICMP")
    page.shows("ICMP")

    address = guests.add_guest(site.lab, "painter", "host3", network["id"], groups=["pingable"])
    (port,) = api.get("/ports?name=painter")
    page.visit("project/floating_ips/")
    page.click("Allocate IP To Project")
    page.fill("Allocate IP", pool="public", dns_name="www", dns_domain="studio.example.")
    public = api.get("/floatingips")[0]["floating_ip_address"]
    page.click("Associate", row=public)
    page.fill("Associate", port_id=address)
    site.await_reach("outside", public)

    api.create("ports", name="spare", network_id=network["id"])
    page.visit(ports := f"project/networks/{network['id']}/detail?tab=network_tabs__ports_tab", "painter")
    page.click("Edit Port", row="spare")
    page.fill("Update", name="renamed")
    page.visit(ports, "renamed")
    page.delete("Delete Port", row="renamed")
    page.visit(f"project/networks/ports/{port['id']}/detail", "host-10-7-0-3.openstacklocal.", "pingable")
    page.visit("project/network_topology/", "teal", "edge")
    page.visit("project/", "Floating IPs", "Allocated 1 of 50", "Used 1 of 20")

    page.visit("project/floating_ips/")
    page.delete("Release Floating IP", row=public)
    wait_for(lambda: not site.reaches("outside", public), "the floating IP to stop")
    guests.remove_guest(site.lab, "painter", port["id"])
    for path, button, row in [
        ("security_groups", "Delete Security Group", "pingable"),
        ("routers", "Delete Router", "edge"),
        ("networks", "Delete Network", "teal"),
    ]:
        page.visit(f"project/{path}/")
        page.delete(button, row)
    wait_for(
        lambda: [len(api.get(f"/{it}")) for it in ("routers", "networks", "security-groups")] == [0, 1, 1], "all to go"
    )


def test_an_administrator_sees_every_project_s_and_sets_quotas(stack, page):
    api = stack.network(stack.account("dave", "garage", "member"))
    network, _ = api.network_with_subnet("10.8.0.0/24", {"name": "oily"})
    router = api.create("routers", name="gate", external_gateway_info={"network_id": stack.public["id"]})
    floating = api.create("floatingips", floating_network_id=stack.public["id"])
    page.log_in("admin")

    page.visit("admin/networks/", "oily", "garage")
    page.click("Create Network")
    fields = {"network_type": "VXLAN", "segmentation_id": "77", "cidr": "10.9.0.0/24"}
    page.fill("Create", name="granted", tenant_id="garage", **fields)
    assert stack.site.api.find("networks", "granted")["provider:segmentation_id"] == 77
    page.visit(f"admin/networks/{network['id']}/detail?tab=network_tabs__agents_tab", "host")
    page.visit(f"admin/networks/{network['id']}/detail?tab=network_tabs__subnets_tab", "10.8.0.0/24")
    page.visit(f"admin/networks/{network['id']}/detail?tab=network_tabs__ports_tab")
    page.click("Create Port")
    page.fill("Create", name="bolted", binding__host_id="host3")
    assert stack.site.api.find("ports", "bolted")["binding:host_id"] == "host3"
    page.visit("admin/routers/", "gate")
    page.visit(f"admin/routers/{router['id']}/", "L3 Agent")
    page.visit("admin/floating_ips/", floating["floating_ip_address"])
    page.visit("admin/rbac_policies/", "network public")
    page.visit("admin/info/?tab=system_info__network_agents", "L3 agent")
    page.visit("admin/defaults/?tab=defaults__network_quotas", "Floating Ips 50")
    page.visit("project/security_groups/", "default")

    page.visit("identity/", "garage")
    page.click("Modify Quotas", row="garage")
    # Horizon 27 fills this form from the SDK's `location`, not from the reply. So it complains, and opens empty.
    others = dict.fromkeys(("network", "subnet", "port", "security_group", "security_group_rule"), "40")
    page.fill(
        "Save", "Error: Unable to retrieve Neutron quota information. Details", router="1", floatingip="3", **others
    )
    assert [api.get(f"/quotas/{api.project_id}")[key] for key in ("router", "floatingip")] == [1, 3]

    page.log_in("dave")
    page.visit("project/routers/", "Create Router (Quota exceeded)")
