"""`netmuster-cni`, verb by verb."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from netmuster.client.waiting import wait_for
from tests.lab.workloads.containers import Runtime, address_in, open_network, own_ports
from tests.support.tenants import Tenant

pytestmark = pytest.mark.slow

VALID, ON_HOST1 = "cni.dev/valid-attachments", {"binding:host_id": "host1"}
# With ARP's retries switched off, a first frame that is lost fails the ping.
_ADD_AND_PING = """
netmuster-cni > /dev/null || exit 2
exec nsenter --net=$CNI_NETNS sh -c 'echo 1 > /proc/sys/net/ipv4/neigh/eth0/mcast_solicit; ping -c1 -W5 $0' $0
"""
_MANY = """
for n in $(seq 100); do ip netns add c$n; done
for n in $(seq 100); do
    { CNI_CONTAINERID=c$n CNI_NETNS=/run/netns/c$n netmuster-cni < /run/config; echo; } > /run/c$n.json &
done
wait; cat /run/c*.json
"""


def test_add_gives_addresses_routes_mtu_and_dns_and_del_takes_all_away(start_site):
    site = start_site(hosts=1)
    network = open_network(site, host_routes=[{"destination": "172.16.0.0/12", "nexthop": "10.0.0.9"}])
    site.api.create("subnets", network_id=network["id"], cidr="fd00::/64", ip_version=6, dns_nameservers=["fd00::53"])
    site.router(network)
    runtime = Runtime(site, "host1")

    result = runtime.start("web", CNI_ARGS="IgnoreUnknown=1;K8S_POD_NAMESPACE=shop;K8S_POD_NAME=web-0")

    port = site.api.find("ports", "shop/web-0")
    four, six = (ip["ip_address"] for ip in port["fixed_ips"])
    assert result == {
        "cniVersion": "1.1.0",
        "interfaces": [
            {"name": f"tap{port['id'][:11]}", "mtu": 1450},
            {"name": "eth0", "mac": port["mac_address"], "mtu": 1450, "sandbox": "/run/netns/web"},
        ],
        "ips": [
            {"address": f"{four}/24", "gateway": "10.0.0.1", "interface": 1},
            {"address": f"{six}/64", "gateway": "fd00::1", "interface": 1},
        ],
        "routes": [
            {"dst": "172.16.0.0/12", "gw": "10.0.0.9"},
            {"dst": "0.0.0.0/0", "gw": "10.0.0.1"},
            {"dst": "::/0", "gw": "fd00::1"},
        ],
        "dns": {"nameservers": ["10.0.0.2", "fd00::53"], "domain": "openstacklocal", "search": ["openstacklocal"]},
    }
    assert runtime.inside("web", "ping", "-c1", "-W1", "-Mdo", "-s1422", "10.0.0.1").returncode == 0
    assert runtime.pings("web", "fd00::2")
    assert "via 10.0.0.9" in runtime.inside("web", "ip", "route", "get", "172.16.0.1").stdout
    assert runtime.refusal("ADD", "web") == (100, "The container has an interface named eth0 already.")

    second = runtime.do(
        "ADD",
        "web",
        {"cniVersion": "0.4.0", "prevResult": result, "runtimeConfig": {"portMappings": []}},
        CNI_IFNAME="net1",
    )
    assert [(ip["interface"], ip.get("version")) for ip in second["ips"]] == [(1, None), (1, None), (3, "4"), (3, "6")]
    assert "dev eth0" in runtime.inside("web", "ip", "route", "get", "203.0.113.1").stdout

    assert runtime.do("CHECK", "web", {"prevResult": result}) is None
    runtime.inside("web", "ip", "address", "del", f"{four}/24", "dev", "eth0")
    assert runtime.refusal("CHECK", "web", {"prevResult": result}) == (100, f"eth0 has lost the address {four}/24.")

    for _ in range(2):
        assert runtime.do("DEL", "web", CNI_NETNS="") is None
    assert own_ports(site) == ["web"]
    assert [it["ifname"] for it in json.loads(runtime.inside("web", "ip", "-json", "link").stdout)] == ["lo", "net1"]


@pytest.mark.parametrize("servers", [1, 2])
def test_the_first_packet_passes_to_another_host_and_security_groups_hold(start_site, servers):
    site = start_site(hosts=3, servers=servers) if servers > 1 else start_site(hosts=3)
    open_network(site, enable_dhcp=False)
    Tenant(site).group(name="loner")
    peer = address_in(Runtime(site, "host1").start("peer"))

    def add_and_ping(name, host):
        (runtime := Runtime(site, host)).create(name)
        variables = "CNI_COMMAND=ADD", f"CNI_CONTAINERID={name}", f"CNI_NETNS=/run/netns/{name}", "CNI_IFNAME=eth0"
        site.run(host, "env", *variables, "sh", "-c", _ADD_AND_PING, peer, input=json.dumps(runtime.config))

    site.fault("host1", "freeze")  # So that the peer's host is the last to hear.
    with ThreadPoolExecutor() as pool:
        adding = pool.submit(add_and_ping, "first", "host2")
        wait_for(lambda: site.api.list("ports", name="first", status="ACTIVE"), "its own host")
        site.restart("host1")
        adding.result()
    for host in ("host1", "host2", "host3"):
        add_and_ping(f"on-{host}", host)

    (loner := Runtime(site, "host2", security_groups=["loner"])).start("loner")
    assert not loner.pings("loner", peer)


def test_a_hundred_at_once_all_succeed_and_go_with_their_namespaces(start_site):
    site = start_site(hosts=1)
    open_network(site, enable_dhcp=False)
    runtime = Runtime(site, "host1")
    site.run("host1", "tee", "/run/config", input=json.dumps(runtime.config))

    printed = site.out("host1", "env", "CNI_COMMAND=ADD", "CNI_IFNAME=eth0", "sh", "-c", _MANY)

    results = list(map(json.loads, printed.splitlines()))
    assert [each for each in results if "ips" not in each] == []
    assert len(addresses := set(map(address_in, results))) == 100
    assert runtime.inside("c1", "sh", "-ec", 'for a; do ping -c1 -W5 "$a"; done', "-", *addresses).returncode == 0
    site.run("host1", "sh", "-c", "for n in $(seq 100); do ip netns del c$n; done")
    wait_for(lambda: not own_ports(site), "the ports to be collected")


def test_gc_frees_what_its_network_no_longer_has_and_a_reboot_the_rest(start_site):
    site = start_site(hosts=2)
    network = open_network(site)
    runtime, other = Runtime(site, "host1"), Runtime(site, "host1", name="others")
    for each, name in ((runtime, "kept"), (runtime, "stale"), (other, "other"), (Runtime(site, "host2"), "far")):
        each.start(name)
    # It looks like one of the host's own, but is not.
    site.api.create("ports", name="decoy", network_id=network["id"], device_owner="host:namespace", **ON_HOST1)

    assert runtime.refusal("GC")[0] == 7
    runtime.do("GC", None, {VALID: [{"containerID": "kept", "ifname": "eth0"}]})
    assert own_ports(site) == ["decoy", "far", "kept", "other"]

    site.fault("host1", "kill")
    site.heal("host1")
    runtime.start("later")
    assert own_ports(site) == ["decoy", "far", "kept", "later", "other"]

    site.fault("host1", "power-off")
    site.heal("host1")
    wait_for(lambda: own_ports(site) == ["decoy", "far"], "the ports to be collected")


@pytest.mark.parametrize("away", ["server", "host1"])
def test_with_the_server_or_the_agent_away_del_succeeds_and_add_is_to_be_retried(start_site, away):
    site = start_site(hosts=1)
    open_network(site)
    runtime = Runtime(site, "host1")
    runtime.start("old")
    address = address_in(runtime.start("staying"))
    runtime.create("new")
    assert runtime.do("STATUS") is None

    site.fault(away, "kill")

    assert (runtime.refusal("ADD", "new")[0], runtime.refusal("STATUS")[0]) == (11, 50)
    assert "1.1.0" in runtime.do("VERSION")["supportedVersions"]
    assert runtime.pings("old", address)
    runtime.do("DEL", "old")
    assert runtime.inside("old", "ip", "link", "show", "eth0").returncode

    site.heal(away)
    wait_for(lambda: runtime.call("STATUS")[0] == 0, "the link")
    runtime.do("ADD", "new")
    wait_for(lambda: own_ports(site) == ["new", "staying"], "the old port to be collected")


def test_what_cannot_work_is_refused_by_name_and_leaves_nothing(start_site):
    site = start_site(hosts=1)
    network = open_network(site, enable_dhcp=False)
    site.network("10.1.0.0/24", {"name": "closed"})
    site.api.create("networks", name="bare", hosts_may_attach=True)
    (runtime := Runtime(site, "host1")).create("c")

    for config, variables, code, words in [
        ({"network": "closed"}, {}, 7, "No network with hosts_may_attach"),
        ({"network": "bare"}, {}, 100, "no subnet"),
        ({"network": ""}, {}, 7, 'needs "network"'),
        ({"security_groups": ["nope"]}, {}, 7, "'nope'"),
        ({"security_groups": "web"}, {}, 7, "security_groups"),
        ({"security_group": []}, {}, 2, "takes no security_group"),
        ({"args": {"cni": {"ips": ["10.0.0.7"]}}}, {}, 2, "cannot have ips"),
        ({"dns": {"nameservers": 5}}, {}, 7, "nameservers"),
        ({"ipam": {"type": "host-local"}}, {}, 2, "takes no ipam"),
        ({"cniVersion": "0.2.0"}, {}, 1, "not 0.2.0"),
        ("{", {}, 6, "cannot be read"),
        ({}, {"CNI_ARGS": "IP=10.0.0.7"}, 2, "cannot have IP"),
        ({}, {"CNI_IFNAME": "eth0 up"}, 4, "CNI_IFNAME"),
        ({}, {"CNI_NETNS": "/proc/self/ns/net"}, 4, "no container's namespace"),
        ({}, {"CNI_NETNS": "/etc/passwd"}, 4, "no container's namespace"),
    ]:
        found, message = runtime.refusal("ADD", "c", config, **variables)
        assert (found, words in message) == (code, True), message
    assert runtime.refusal("STATUS", None, {"security_groups": ["nope"]})[0] == 50
    site.api.update("quotas", network["project_id"], port=1)
    assert "Quota exceeded" in runtime.refusal("ADD", "c")[1]
    assert own_ports(site) == []

    site.evict("host1")
    assert runtime.refusal("STATUS")[0] == 51
