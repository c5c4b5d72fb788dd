"""Address scopes on a router, judged from packets."""

from contextlib import ExitStack

import pytest

from tests.lab.talk import answering, asking

pytestmark = pytest.mark.slow
OUTSIDE = {4: "198.18.0.1", 6: "2001:db8::1"}
CIDRS = {
    4: {
        "outside": "198.18.0.0/16",
        "ann": "10.1.0.0/24",
        "ben": "10.2.0.0/24",
        "cat": "10.3.0.0/24",
        "dan": "10.4.0.0/24",
    },
    6: {"outside": "2001:db8::/64", "ann": "fd01::/64", "ben": "fd02::/64", "cat": "fd03::/64", "dan": "fd04::/64"},
}
# Each has a network and a pool of its own. Ann and Ben share the external network's scope, and Dan has none.
SCOPES = {"outside": "routed", "ann": "routed", "ben": "routed", "cat": "other", "dan": None}


class Campus:
    def __init__(self, site, stack, version):
        self.site, self.version, self.pools, networks = site, version, {}, {}
        self.scopes = {name: self._create("address_scope", "address-scopes") for name in ("routed", "other")}
        for name, cidr in CIDRS[version].items():
            scope = self.scopes.get(SCOPES[name])
            self.pools[name] = site.api.create("subnetpools", name=name, prefixes=[cidr], address_scope_id=scope)["id"]
            flat = {"router:external": True, "provider:network_type": "flat", "provider:physical_network": "public"}
            network = {"port_security_enabled": False} | (flat if name == "outside" else {})
            slaac = dict.fromkeys(["ipv6_ra_mode", "ipv6_address_mode"] if version == 6 else [], "slaac")
            subnet = {"enable_dhcp": False} if name == "outside" else slaac
            networks[name] = site.network(cidr, network, subnetpool_id=self.pools[name], **subnet)
        self.public = networks.pop("outside")
        self.router = site.router(*networks.values(), gateway=self.public)
        self.gateway = self.router["external_gateway_info"]["external_fixed_ips"][0]["ip_address"]
        self.addresses = {name: site.guest(name, "host1", it) for name, it in networks.items()}
        self.addresses["outside"] = OUTSIDE[version]
        if version == 6:
            site.run("outside", "ip", "address", "add", f"{OUTSIDE[6]}/64", "dev", "eth0", "nodad")
        site.run("outside", "ip", "route", "add", "10.0.0.0/8" if version == 4 else "fd00::/8", "via", self.gateway)
        self._ask = {name: stack.enter_context(asking(site, name)) for name in SCOPES}
        for name in SCOPES:
            stack.enter_context(answering(site, name, 80))

    def _create(self, key, path):
        return self.site.api.call("POST", f"/{path}", {key: {"ip_version": self.version}})[key]["id"]

    def seen_as(self, caller, called, protocol="tcp", **options):
        """The name of whoever has the address that the call seems to come from."""
        answer = self._ask[caller](self.addresses.get(called, called), 80, protocol, **options)
        names = {self.gateway: "gateway"} | {address: name for name, address in self.addresses.items()}
        return names.get(source := answer.rpartition(" ")[2], source)

    def is_barred(self, caller, called):
        """Not even one way: nothing of it gets as far as the router's table of connections."""
        was_silent = self.seen_as(caller, called, "udp", patience=0.2) == "silence"
        ends = "-p", "udp", "-s", self.addresses[caller], "-d", self.addresses[called]
        return was_silent and not self.in_router("conntrack", "-L", *ends)

    def in_router(self, *command):
        return self.site.out("host1", "ip", "netns", "exec", f"qrouter-{self.router['id']}", *command)

    def put(self, name, scope):
        self.site.api.update("subnetpools", self.pools[name], address_scope_id=self.scopes.get(scope))
        self.site.settle()

    def speaks_for(self, guest, address):
        """Whether a ping from an address that is not the guest's comes out on the external network with it."""
        site, family = self.site, "ip" if self.version == 4 else "ip6"
        rules = (
            f"table inet seen {{ chain c {{ type filter hook input priority 0; {family} saddr {address} counter; }}; }}"
        )
        site.run("outside", "nft", rules)
        site.run(guest, "ip", "address", "add", address, "dev", "lo")
        site.reaches(guest, OUTSIDE[self.version], "-I", address)
        site.run(guest, "ip", "address", "del", address, "dev", "lo")
        counted = site.out("outside", "nft", "list table inet seen")
        site.run("outside", "nft", "delete table inet seen")
        return "packets 0" not in counted


@pytest.fixture
def start_campus(start_site):
    with ExitStack() as stack:
        yield lambda version: Campus(start_site(hosts=1), stack, version)


def test_ipv4_is_routed_in_one_scope_and_crosses_only_by_translation(start_campus):
    campus = start_campus(4)
    site, seen_as = campus.site, campus.seen_as

    assert [seen_as("ann", "ben"), seen_as("ann", "outside"), seen_as("outside", "ann")] == ["ann", "ann", "outside"]
    assert site.reaches("outside", "10.1.0.1")
    assert [seen_as("cat", "outside"), seen_as("dan", "outside")] == ["gateway", "gateway"]
    for pair in ("ann cat", "cat ann", "cat dan", "dan ann", "outside cat", "outside dan"):
        assert campus.is_barred(*pair.split()), pair

    route = {"destination": "203.0.113.0/24", "nexthop": campus.addresses["ann"]}
    site.api.update("routers", campus.router["id"], routes=[route])
    site.settle()
    claims = [("ann", "10.1.0.99"), ("ann", "203.0.113.9"), ("ann", "198.18.0.99"), ("cat", "10.1.0.98")]
    assert [campus.speaks_for(*each) for each in claims] == [True, False, False, False]

    cats, bens = (site.floating_ip(campus.public, name)["floating_ip_address"] for name in ("cat", "ben"))
    assert [seen_as("outside", cats), seen_as("ann", cats), seen_as("dan", cats)] == ["outside", "gateway", "gateway"]
    assert [seen_as("cat", "outside"), seen_as("cat", "ann"), seen_as("ben", "outside")] == [cats, cats, bens]
    assert seen_as("outside", "ben") == "outside"
    assert campus.is_barred("cat", "dan")

    gateway = {"network_id": campus.public["id"], "enable_snat": False}
    site.api.update("routers", campus.router["id"], external_gateway_info=gateway)
    site.settle()
    assert [seen_as("ann", "outside"), seen_as("cat", "outside")] == ["ann", cats]
    assert seen_as("dan", "outside", "udp", patience=0.2) == "silence"
    assert not campus.speaks_for("ann", "203.0.113.9")


def test_ipv6_stays_in_its_scope(start_campus):
    campus = start_campus(6)
    site, seen_as = campus.site, campus.seen_as

    assert [seen_as("ann", "ben"), seen_as("ann", "outside"), seen_as("outside", "ann")] == ["ann", "ann", "outside"]
    for pair in ("ann cat", "cat ann", "cat dan", "cat outside", "dan outside", "outside cat", "outside dan"):
        assert campus.is_barred(*pair.split()), pair

    site.api.update(
        "routers", campus.router["id"], routes=[{"destination": "fd09::/64", "nexthop": campus.addresses["ann"]}]
    )
    site.settle()
    claims = [("ann", "fd01::99"), ("ann", "fd09::9"), ("cat", "fd01::98")]
    assert [campus.speaks_for(*each) for each in claims] == [True, False, False]

    assert seen_as("ann", "ben", line="held") == "ann"
    campus.put("ben", "other")
    assert (seen_as("ann", "ben", line="held", patience=0.3), seen_as("ben", "cat")) == ("silence", "ben")


def test_a_change_of_scope_reaches_the_connections_that_it_bears_on_and_no_others(start_campus):
    campus = start_campus(4)

    def held(caller, called, protocol, **options):
        return campus.seen_as(caller, called, protocol, line=f"{called}-{protocol}", **options)

    cut = [("ben", "ann", "tcp"), ("outside", "ben", "tcp")]
    assert [held(*each) for each in cut] == ["ben", "outside"]
    assert (held("ben", "outside", "udp"), held("cat", "outside", "udp")) == ("ben", "gateway")
    assert (held("outside", "ann", "tcp"), held("dan", "outside", "tcp")) == ("outside", "gateway")

    with campus.site.pinging("ann", OUTSIDE[4]) as routed, campus.site.pinging("dan", OUTSIDE[4]) as translated:
        campus.put("dan", "other")
        campus.put("ben", "other")
        campus.put("cat", "routed")

    assert (routed, translated) == ([], [])
    assert [held(*each, patience=0.3) for each in cut] == ["silence", "silence"]
    assert (held("ben", "outside", "udp"), held("cat", "outside", "udp")) == ("gateway", "cat")
    assert (held("outside", "ann", "tcp"), held("dan", "outside", "tcp")) == ("outside", "gateway")
    assert (campus.seen_as("ben", "dan"), campus.seen_as("cat", "ann")) == ("ben", "cat")
