"""A host that is sent a value which it does not understand, as by a server of a later release."""

import pytest
from msgspec import Raw, json
from msgspec.structs import replace

from netmuster.agent.runtime import gate
from netmuster.client.waiting import wait_for
from netmuster.model.reading import Unusable
from netmuster.model.wanted import Port
from netmuster.services.firewall.model import PortFirewall
from netmuster.services.qos.model import QosBinding
from tests.server.test_outages import active, furnish

pytestmark = pytest.mark.slow


def garble(host, kind, **fields):
    """What it is sent of one kind from now on has these fields too."""
    link = host.simulated.link
    take = link.on_update

    def garbled(entry):
        return replace(entry, value=Raw(json.encode(json.decode(entry.value) | fields)))

    link.on_update = lambda update: take(
        replace(update, put=tuple(garbled(it) if it.kind == kind else it for it in update.put))
    )
    return take


def test_whichever_kind_it_is_the_host_says_so_and_plans_the_rest(cloud):
    a = cloud.join("a")
    before = furnish(cloud, a)
    spoils = {"router": "routers", "floatingip": "floatingips", "pool": "lb/pools", "vip": "lb/vips"}
    spoils |= {"port_firewall": "fwaas/firewall_groups", "pool_member": "lb/members"}
    spoils |= dict.fromkeys(("port", "network", "subnet"), "ports")
    wanted = a.simulated.host.wanted
    for kind in sorted(kind for kind in wanted.kinds if wanted._received[kind]):
        a.stop()
        take = garble(a, kind, novelty=1)
        a.start()

        problems = wait_for(lambda: cloud.admin.get(f"/hosts/{a.id}")["problems"], f"word of the {kind}")
        assert [it for it in problems if "`$.novelty`" not in it and not it.startswith("...")] == []
        assert kind not in spoils or active(cloud)[spoils[kind]] == 0, kind
        a.stop()
        a.simulated.link.on_update = take
        a.start()
        wait_for(lambda: active(cloud) == before and cloud.status()["ok"], f"all to be well after the {kind}")


def test_an_extension_keeps_the_last_good_value_until_it_is_withdrawn(cloud):
    a = cloud.join("a")
    furnish(cloud, a)
    last_good, (group,) = a.wanted(PortFirewall), cloud.admin.get("/fwaas/firewall_groups?status=ACTIVE")
    garble(a, PortFirewall.kind, ingress=[{"action": "log", "ip_version": 4}])

    cloud.admin.update("fwaas/firewall_groups", group["id"], admin_state_up=False)
    cloud.settle()
    a.stop(), a.start()

    group = cloud.admin.get(f"/fwaas/firewall_groups/{group['id']}")
    assert (group["status"], a.wanted(PortFirewall)) == ("ERROR", last_good)
    assert "Invalid enum value 'log'" in group["status_description"]
    cloud.admin.update("fwaas/firewall_groups", group["id"], ports=[])
    cloud.await_calm()
    assert a.wanted(PortFirewall) == {}


@pytest.mark.parametrize(
    ("id", "fields", "shut"),
    [
        ("p1", {"router_id": "r1"}, ["p1"]),
        ("r1", {}, ["p1", "p2"]),
        ("rule", {"on": [{"network": "n3"}]}, ["p3"]),
        ("policy", {}, ["p2"]),
        ("stray", {}, ["p1", "p2", "p3"]),
    ],
)
def test_it_bears_on_the_ports_that_it_can_be_traced_to_or_else_on_all(id, fields, shut):
    ports = [Port(f"p{n}", f"n{n}", "", "", (), True, "", work, 1) for n, work in ((1, "r1"), (2, "r1"), (3, "r2"))]

    reasons = gate.bearing_on(ports, [Unusable("kind", id, "why", fields)], [QosBinding("p2", "policy")])

    assert reasons == dict.fromkeys(shut, "why")
