import pytest

from netmuster.services.dns.model import DnsDefaults, Label


def fqdns(port):
    return [each["fqdn"] for each in port["dns_assignment"]]


def test_a_port_s_name_is_under_its_network_s_domain_or_the_fleet_s(cloud):
    cloud.start(default={"dns_domain": "Cloud.Example."})
    api = cloud.member
    network, _ = api.network_with_subnet(enable_dhcp=False)
    api.create("subnets", network_id=network["id"], cidr="fd00::/64", ip_version=6, enable_dhcp=False)
    port = api.create("ports", network_id=network["id"])
    assert fqdns(port) == ["host-10-0-0-2.cloud.example.", "host-fd00--2.cloud.example."]

    named = api.update("ports", port["id"], dns_name="Web.cloud.example.")
    assert named["dns_assignment"][0] == {"ip_address": "10.0.0.2", "hostname": "web", "fqdn": "web.cloud.example."}
    assert named["revision_number"] > port["revision_number"]

    assert api.update("networks", network["id"], dns_domain="blue.example.")["dns_domain"] == "blue.example."
    assert fqdns(api.get(f"/ports/{port['id']}")) == ["web.blue.example."] * 2
    assert [it["id"] for it in api.get("/networks?dns_domain=BLUE.example.")] == [network["id"]]
    assert [len(api.get(f"/ports?dns_name={name}")) for name in ("web.cloud.example.", "db", "")] == [1, 0, 0]
    assert api.update("ports", port["id"], dns_name=None)["dns_name"] == ""
    assert cloud.join("a").wanted(DnsDefaults)["fleet"].domain == "cloud.example"


@pytest.mark.parametrize(
    "name",
    [
        "a b",
        "a,b",
        "web\n",
        "-a",
        "a..b",
        "a_b",
        "é",
        "\u212a",
        "a" * 64,
        "web.other.example.",
        ".".join(["a" * 60] * 4),
    ],
)
def test_what_is_no_name_is_refused(shared_cloud, name):
    network = shared_cloud.member.create("networks")
    error = shared_cloud.member.refused(
        400, "POST", "/ports", {"port": {"network_id": network["id"], "dns_name": name}}
    )
    assert "dns_name" in error["message"]


def test_a_domain_that_would_make_a_name_too_long_is_refused(cloud):
    network = cloud.member.create("networks")
    cloud.member.create("ports", network_id=network["id"], dns_name=".".join(["a" * 60] * 3))
    for domain in ("b" * 40 + "." + "b" * 40, "a/b", ".".join("c" * 100)):
        cloud.member.refused(400, "PUT", f"/networks/{network['id']}", {"network": {"dns_domain": domain}})


def test_on_a_shared_network_a_name_waits_for_the_project_that_took_it_first(cloud):
    host, (network, _) = cloud.join("a"), cloud.admin.network_with_subnet(network={"shared": True})
    first, second = cloud.member, cloud.account("member", "other")
    ports = [api.create("ports", network_id=network["id"], dns_name="db") for api in (first, second, first)]

    def served():
        cloud.settle()
        told = {port["id"] for port in cloud.admin.get("/ports") if fqdns(port) == ["db.openstacklocal."]}
        assert told == host.wanted(Label).keys()
        return [port["id"] in told for port in ports]

    assert served() == [True, False, True]
    first.delete("ports", ports[0]["id"])
    assert served() == [False, False, True]
    first.update("ports", ports[2]["id"], dns_name="")
    assert served() == [False, True, False]
    for name in ("host-10-0-0-2", "host-fd00--2", "wpad"):
        assert fqdns(second.create("ports", network_id=network["id"], dns_name=name)) != [f"{name}.openstacklocal."]
    assert fqdns(second.create("ports", network_id=network["id"], dns_name="host-1")) == ["host-1.openstacklocal."]


def test_a_floating_ip_s_name_goes_to_its_project_s_networks_alone(cloud):
    host, api = cloud.join("a"), cloud.member
    public, _ = cloud.admin.network_with_subnet("172.16.0.0/16", {"router:external": True})
    where = {"floating_network_id": public["id"]}
    api.refused(400, "POST", "/floatingips", {"floatingip": where | {"dns_name": "www"}})
    floating = api.create("floatingips", where, dns_name="www", dns_domain="example.org.")
    cloud.settle()
    assert (floating["dns_name"], host.wanted(Label)) == ("www", {})

    api.network_with_subnet()
    cloud.settle()
    assert [label.text for label in host.wanted(Label).values()] == ["www.example.org"]

    api.delete("floatingips", floating["id"])
    cloud.settle()
    assert host.wanted(Label) == {}
