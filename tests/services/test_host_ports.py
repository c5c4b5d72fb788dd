"""What a host may ask with no credentials, over its link."""

import pytest

from netmuster.agent.plugging.server import Refused

HOST = "binding:host_id"


def call(host, name, /, **body):
    return host.simulated.link.calls(name, body).result()


def make(host, network="blue", **more):
    values = {"network": network, "name": "job", "guest": "abc", "device_owner": "host:namespace"} | more
    return host.simulated.link.calls("make_port", values).result()["port"]


def open_network(cloud, name="blue"):
    network, _ = cloud.member.network_with_subnet(network={"name": name}, enable_dhcp=False)
    return cloud.admin.update("networks", network["id"], hosts_may_attach=True)


def test_only_an_administrator_opens_a_network_and_only_to_members(cloud):
    host, (network, _) = cloud.join("a"), cloud.member.network_with_subnet(network={"name": "blue"})
    assert network["hosts_may_attach"] is False
    cloud.member.refused(403, "PUT", f"/networks/{network['id']}", {"network": {"hosts_may_attach": True}})
    cloud.member.refused(403, "POST", "/networks", {"network": {"hosts_may_attach": True}})
    with pytest.raises(Refused, match="No network with hosts_may_attach"):
        make(host, network["id"])

    opened = open_network(cloud)

    assert [it["id"] for it in cloud.member.get("/networks?hosts_may_attach=true")] == [opened["id"]]
    assert make(host)["network_id"] == opened["id"]
    with pytest.raises(Refused, match="not a member"):
        make(cloud.join("outsider", admit=False))


def test_a_host_s_port_is_the_project_s_and_counts_towards_its_quota(cloud):
    host, network = cloud.join("a"), open_network(cloud)
    cloud.admin.update("quotas", network["project_id"], port=1)

    port = cloud.member.get(f"/ports/{make(host, security_groups=['default'])['id']}")

    assert (port["device_id"], len(port["security_groups"])) == (f"{host.id}:abc", 1)
    with pytest.raises(Refused, match="Quota exceeded"):
        make(host)


@pytest.mark.parametrize(
    "more",
    [
        {"device_owner": "compute:nova"},
        {"mac_address": "fa:16:3e:00:00:01"},
        {"port_security_enabled": False},
        {HOST: "b"},
    ],
)
def test_a_host_chooses_nothing_else(cloud, more):
    host, _ = cloud.join("a"), open_network(cloud)
    with pytest.raises(Refused, match=next(iter(more))):
        make(host, **more)


def test_a_host_cannot_use_another_project_s_group(cloud):
    host, _ = cloud.join("a"), open_network(cloud)
    group = cloud.admin.create("security-groups", name="admins")
    for name in ("admins", group["id"]):
        with pytest.raises(Refused, match="No security groups"):
            make(host, security_groups=[name])


def test_a_host_deletes_only_its_own_which_go_when_it_is_retired(cloud):
    a, b, network = cloud.join("a"), cloud.join("b"), open_network(cloud)
    own, moved, others = make(a), make(a), make(b)
    bound = cloud.admin.create("ports", {HOST: "a"}, network_id=network["id"], device_owner="host:namespace")
    for host in ("b", "a"):
        cloud.admin.update("ports", moved["id"], {HOST: host})

    call(a, "delete_ports", ids=[it["id"] for it in (own, moved, others, bound)])
    assert {it["id"] for it in cloud.admin.get("/ports")} == {moved["id"], others["id"], bound["id"]}

    b.die()
    cloud.admin.delete("hosts", b.id)
    assert {it["id"] for it in cloud.admin.get("/ports")} == {moved["id"], bound["id"]}


def test_a_member_cannot_draw_containers_to_its_network_by_renaming_it(cloud):
    host, blue, red = cloud.join("a"), open_network(cloud), open_network(cloud, "red")

    cloud.member.update("networks", red["id"], name="blue", hosts_may_attach=True)

    assert [make(host, name)["network_id"] for name in ("blue", "red")] == [blue["id"], red["id"]]
    cloud.admin.refused(409, "PUT", f"/networks/{red['id']}", {"network": {"hosts_may_attach": True}})


def test_a_host_s_port_keeps_the_owner_by_which_it_is_collected(cloud):
    host, _ = cloud.join("a"), open_network(cloud)
    cloud.member.refused(409, "PUT", f"/ports/{make(host)['id']}", {"port": {"device_owner": "mine"}})
