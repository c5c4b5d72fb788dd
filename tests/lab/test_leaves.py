"""A router that is on a leaf bridge does all that any other does."""

import pytest

from netmuster.agent.linux.leaves import ON_THE_ROOT, Leaf
from netmuster.client.waiting import wait_for
from netmuster.extensions import stem
from tests.lab.test_one_owner import OUTSIDE, PATIENT, kill_agent

pytestmark = pytest.mark.slow


def test_a_router_on_a_leaf_serves_moves_and_is_fenced_on_our_bridge_and_on_the_operator_s(start_site):
    site = start_site(PATIENT, hosts=2)
    site.fault("host2", "kill")
    site.lab.machine("host2").ip("link add name br-ex up type bridge", "link set dev eth1 master br-ex")
    settings = "[DEFAULT]\nhost=host2\n[linux_bridge]\nbridge_mappings=public:br-ex"
    site.lab.layout.path("host2.lab.conf").write_text(settings)
    site.heal("host2")
    api, public, inner = site.api, site.public_network(), site.network()
    api.update("quotas", public["project_id"], router=-1)
    api.call("POST", "/routers", {"routers": [{"external_gateway_info": {"network_id": public["id"]}}] * ON_THE_ROOT})
    site.await_calm()
    site.guest("guest", "host2", inner)
    router = site.router(inner, gateway=public, on="host1")
    floating = site.floating_ip(public, "guest")["floating_ip_address"]
    site.await_calm()

    (gateway,) = api.list("ports", device_id=router["id"], network_id=public["id"])
    for host in ("host1", "host2"):
        assert Leaf.named(site.links(host)[f"qgh{stem(gateway['id'])}"]["master"])
    assert site.seen_as("outside", "guest", floating) == OUTSIDE
    neighbour = api.list("ports", network_id=public["id"], device_owner="network:router_gateway")[0]
    assert site.reaches("guest", neighbour["fixed_ips"][0]["ip_address"])
    assert site.out("host1", "ip", "-netns", f"qrouter-{router['id']}", "-6", "address", "show", "scope", "link") == ""

    with site.pinging("outside", floating) as lost:
        kill_agent(site, "host1")
        site.heal("host1")
    assert lost == []

    for old, new in (("host1", "host2"), ("host2", "host1")):
        kill_agent(site, old)
        site.move_router(router, new)
        wait_for(lambda: site.owners("outside", OUTSIDE, floating) == [1], "one owner")
        site.await_reach("outside", floating)
        site.heal(old)

    site.fault("host2", "kill")
    site.run("host2", "netmuster", "agent", "cleanup", "--state-dir", site.lab.layout.path("host2"))
    assert [name for name in site.links("host2") if name.startswith(("brq", "tr", "qgh"))] == []
