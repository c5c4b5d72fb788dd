"""What a host is told of security groups, and what it is not."""

from contextlib import contextmanager

import msgspec
import pytest

from netmuster.model.link import Delta, Snapshot
from netmuster.services.security_groups.model import Addresses, Group, PortGroups, Rule
from tests.support.groups import make, new_group, new_rule, share
from tests.support.raw_link import raw_link

TYPES = {type.kind: type for type in (Addresses, Group, PortGroups)}


@pytest.fixture(scope="module")
def host(shared_cloud):
    (host := shared_cloud.join("a", roles="l2")).stop()
    return host


@pytest.fixture
def api(shared_cloud):
    return shared_cloud.member


@pytest.fixture
def port(shared_cloud, api, host):
    """The only one on the host, in one group."""
    network = api.network_with_subnet(enable_dhcp=False)[0]["id"]
    port = api.create("ports", network_id=network, security_groups=[new_group(api)])
    yield shared_cloud.admin.update("ports", port["id"], {"binding:host_id": "a"})
    api.delete("ports", port["id"])


@contextmanager
def listening(cloud, host):
    """Gives a function that returns the values of the next message that has any, starting with the snapshot."""
    with raw_link(cloud, host, consumes=tuple(TYPES)) as link:

        def hear():
            while not (isinstance(message := link.receive(), Snapshot | Delta) and message.put):
                pass
            return {msgspec.json.decode(it.value, type=TYPES[it.kind]) for it in message.put}

        yield hear


def snapshot(cloud, host, type):
    with listening(cloud, host) as hear:
        return [value for value in hear() if isinstance(value, type)]


def test_what_rules_mean(shared_cloud, api, host, port):
    (group,) = port["security_groups"]
    v6, icmp = {"ethertype": "IPv6"}, {"protocol": "icmp", "port_range_min": 0}
    cases = [
        ({"protocol": "udp", "port_range_min": 53, "port_range_max": 54}, {"protocol": 17, "ports": (53, 54)}),
        ({"protocol": "0", "remote_ip_prefix": "0.0.0.0/0"}, {}),
        ({"protocol": "vrrp", "remote_ip_prefix": "10.1.2.3/8"}, {"protocol": 112, "prefix": "10.0.0.0/8"}),
        (icmp, {"protocol": 1, "icmp_type": 0}),
        (icmp | v6 | {"port_range_max": 0}, {"version": 6, "protocol": 58, "icmp_type": 0, "icmp_code": 0}),
        ({"remote_group_id": group}, {"remote_id": group}),
    ]
    meant = [Rule(new_rule(api, group, **given), "ingress", **{"version": 4} | it) for given, it in cases]

    (told,) = snapshot(shared_cloud, host, Group)
    assert (told.id, told.stateful, list(told.rules[2:])) == (group, True, meant)


def test_a_host_learns_its_ports_groups_and_the_addresses_of_their_remotes(shared_cloud, api, host, port):
    (group,), remote, beyond = port["security_groups"], new_group(api), new_group(api)
    listed = make(api, "address-groups", addresses=["192.0.2.1/32", "2001:db8::/32", "fd00::1/128"])["id"]
    new_rule(api, group, remote_group_id=remote)
    new_rule(api, group, remote_address_group_id=listed)
    new_rule(api, remote, remote_group_id=beyond)
    pairs = [{"ip_address": it} for it in ("10.9.0.0/16", "10.8.0.1/32", "10.0.0.50")]
    member = {"network_id": port["network_id"], "security_groups": [remote, beyond]}
    first = api.create("ports", member, fixed_ips=[{"ip_address": "10.0.0.50"}], allowed_address_pairs=pairs)["id"]

    with listening(shared_cloud, host) as hear:
        told = hear()
        assert [it.id for it in told if isinstance(it, Group)] == [group]
        assert {it for it in told if not isinstance(it, Group)} == {
            PortGroups(port["id"], (group,)),
            Addresses(listed, listed, ("192.0.2.1", "2001:db8::/32", "fd00::1")),
            Addresses(f"{remote}/{first}", remote, ("10.0.0.50", "10.9.0.0/16", "10.8.0.1")),
        }

        second = api.create("ports", member, fixed_ips=[{"ip_address": "10.0.0.51"}])["id"]
        assert hear() == {Addresses(f"{remote}/{second}", remote, ("10.0.0.51",))}
        api.update("ports", second, fixed_ips=[{"ip_address": "10.0.0.52"}])
        assert hear() == {Addresses(f"{remote}/{second}", remote, ("10.0.0.52",))}
        api.update("ports", port["id"], security_groups=[])
        assert hear() == {PortGroups(port["id"], ())}


def test_another_project_s_member_cannot_open_a_shared_group_to_a_whole_range(shared_cloud, api, host, port):
    (group,), friend = port["security_groups"], shared_cloud.account("member", "friends")
    new_rule(api, group, remote_group_id=group)
    share(api, "security_group", group, friend)
    network = friend.network_with_subnet("10.7.0.0/24", enable_dhcp=False)[0]["id"]
    pairs = [{"ip_address": it} for it in ("0.0.0.0/0", "10.7.0.99")]

    theirs = friend.create("ports", network_id=network, security_groups=[group], allowed_address_pairs=pairs)["id"]

    assert Addresses(f"{group}/{theirs}", group, ("10.7.0.2", "10.7.0.99")) in snapshot(shared_cloud, host, Addresses)
