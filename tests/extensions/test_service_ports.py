"""An add-on's own kind of port, and a guard, through the public API alone."""

import re
from contextlib import contextmanager
from pathlib import Path

import pytest

from netmuster.extensions import NetmusterError
from netmuster.extensions.server import Access, Conflict, PortKind, Route, ServicePlugin, subnets_of
from netmuster.server.app.plugins import GROUP


@pytest.fixture
def serve(cloud, install):
    def serve(plugin):
        install(GROUP, plugin.name, lambda settings: plugin)
        return cloud.start(default={"service_plugins": plugin.name}).admin

    return serve


@pytest.mark.parametrize(
    ("trait", "allowed"),
    [
        ("prefers_old_address", None),
        ("is_editable", "ports"),
        ("leaves_subnet", "subnets"),
        ("goes_with_network", "networks"),
    ],
)
def test_each_trait_allows_only_its_own_deletion(serve, trait, allowed):
    kind = PortKind("network:mine", **{trait: True})

    def make(call):
        return {"port": {"id": kind.create(call.tx, "mine", {"network_id": call.path["id"]})["id"]}}

    api = serve(ServicePlugin("mine", port_kinds=[kind], routes=[Route("POST", "/mine/{id}", make, Access.ADMIN, "")]))

    for collection in ("ports", "subnets", "networks"):
        network, subnet = api.network_with_subnet()
        port = api.expect(200, "POST", f"/mine/{network['id']}")["port"]
        id = {"ports": port, "subnets": subnet, "networks": network}[collection]["id"]
        api.expect(204 if collection == allowed else 409, "DELETE", f"/{collection}/{id}")


def test_a_guest_s_port_gets_no_traits_from_its_owner_s_name(cloud):
    network, subnet = cloud.member.network_with_subnet()
    cloud.member.create("ports", network_id=network["id"], device_owner="network:dhcp")

    cloud.member.refused(409, "DELETE", f"/subnets/{subnet['id']}")
    cloud.member.refused(409, "DELETE", f"/networks/{network['id']}")


def test_two_plugins_cannot_have_one_kind(serve):
    with pytest.raises(NetmusterError, match="both have ports of network:dhcp"):
        serve(ServicePlugin("mine", port_kinds=[PortKind("network:dhcp")]))


def test_the_guide_s_guard_refuses_after_the_change_and_undoes_it(serve):
    guide = (Path(__file__).parents[2] / "docs/extensions-server.md").read_text()
    (code,) = re.findall(r"```python\n(@contextmanager\ndef keep_a_subnet.*?)```", guide, re.S)
    names = {each.__name__: each for each in (contextmanager, subnets_of, Conflict, ServicePlugin)}
    exec(code, names)
    api = serve(names["plugin"](None))
    network, first = api.network_with_subnet()
    second = api.create("subnets", network_id=network["id"], ip_version=4, cidr="10.9.0.0/24")

    api.delete("subnets", first["id"])
    api.refused(409, "DELETE", f"/subnets/{second['id']}")

    assert api.get(f"/networks/{network['id']}")["subnets"] == [second["id"]]
    api.delete("networks", network["id"])
