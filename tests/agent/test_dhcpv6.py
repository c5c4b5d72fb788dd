"""What the DHCPv6 server answers, from a port's values to the bytes."""

import random
from ipaddress import ip_address
from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from netmuster.extensions import FixedIp, Subnet
from netmuster.services.dhcp.agent.dhcpv6.answers import Responder
from netmuster.services.dhcp.agent.dhcpv6.guests import Guests
from netmuster.services.dhcp.agent.dhcpv6.roster import Roster
from netmuster.services.dhcp.agent.service import Service
from netmuster.services.dhcp.model import DhcpAddition, DhcpOption, Lease
from netmuster.services.dhcp.option_names import RESERVED
from netmuster.services.dhcp.server.options import merged
from netmuster.services.dhcp.settings import DhcpSettings
from tests.support import dhcp
from tests.support.dhcp import CONFIRM6, DECLINE6, INFORM6, REBIND6, RELEASE6, RENEW6, REQUEST6, SOLICIT6

MAC = "fa:16:3e:00:00:01"
MODES = "dhcpv6-stateful", "dhcpv6-stateless", "slaac"
NO_ADDRESSES, NOT_ON_LINK = 2, 4


def packed(*addresses):
    return b"".join(ip_address(each).packed for each in addresses)


def service(*addresses, options=(), mode="dhcpv6-stateful", additions=()):
    """Of the subnets fd01::/64 and fd02::/64, with one guest."""
    subnets = [Subnet(it, "net", f"{it}::/64", None, True, (), (), mode, mode) for it in ("fd01", "fd02")]
    replica = Lease(
        "replica", "net", "fa:16:3e:00:00:02", tuple(FixedIp(it.id, f"{it.id}::2") for it in subnets), (), True
    )
    own = merged([], [{"opt_name": name, "opt_value": value, "ip_version": 6} for name, value in options])
    fixed_ips = tuple(FixedIp(it[:4], it) for it in addresses)
    guest = Lease("guest", "net", MAC, fixed_ips, tuple(DhcpOption(**it) for it in own), False)
    attachment = SimpleNamespace(port=replica, network=SimpleNamespace(id="net"))
    return Service(attachment, subnets, {"replica": replica, "guest": guest}, additions)


class Server:
    def __init__(self, *addresses, **more):
        self.responder = Responder(Guests(Roster().text(service(*addresses, **more), DhcpSettings())))

    def ask(self, *message, mac=MAC, **more):
        reply = self.responder.answer(mac, dhcp.message6(*message, **more))
        return reply and dhcp.Reply6(reply)

    def lease(self, client):
        offer = self.ask(SOLICIT6, client, [])
        return self.ask(REQUEST6, client, offer.addresses, offer.server).addresses


def test_new_clients_get_unused_addresses_and_then_the_one_used_longest_ago():
    server = Server("fd01::a", "fd01::b", "fd01::c")

    given = [server.lease(client) for client in (b"rom", b"ipxe", b"system", b"rom", b"reinstalled")]

    assert given == [["fd01::a"], ["fd01::b"], ["fd01::c"], ["fd01::a"], ["fd01::b"]]


@pytest.mark.parametrize(("kind", "following"), [(RELEASE6, "fd01::b"), (DECLINE6, "fd01::a")])
def test_a_released_address_is_offered_first_and_a_declined_one_last(kind, following):
    server = Server("fd01::a", "fd01::b")
    assert server.lease(b"one") + server.lease(b"two") == ["fd01::a", "fd01::b"]

    assert server.ask(kind, b"two", ["fd01::b"], b"a server").statuses == {0}

    assert server.lease(b"two") == [following]


def test_a_guest_gets_an_address_and_the_name_servers_of_each_subnet_at_once():
    reply = Server("fd01::a", "fd02::a").ask(SOLICIT6, b"system", [], options={14: b""})

    assert (reply.kind, reply.lifetimes) == (dhcp.REPLY6, {"fd01::a": 86400, "fd02::a": 86400})
    assert [reply.options[it] for it in (14, 23, 24)] == [b"", packed("fd01::2", "fd02::2"), b"\x0eopenstacklocal\0"]


@pytest.mark.parametrize(("kind", "named"), [(RENEW6, b"a server that is gone"), (REBIND6, None)])
def test_a_lease_is_renewed_with_no_record_and_only_for_what_the_port_has(kind, named):
    reply = Server("fd01::a", "fd01::b").ask(kind, b"system", ["fd01::b", "fd01::99"], named)

    assert reply.lifetimes == {"fd01::b": 86400, "fd01::99": 0}
    assert named in (None, reply.server)


def test_only_the_port_s_own_addresses_are_confirmed():
    server = Server("fd01::a")

    assert [server.ask(CONFIRM6, b"system", [it]).statuses for it in ("fd01::a", "fd01::b")] == [{0}, {NOT_ON_LINK}]


def test_strangers_and_messages_to_other_servers_get_no_answer():
    server = Server("fd01::a")

    assert server.ask(SOLICIT6, b"system", [], mac="02:00:00:00:00:09") is None
    assert server.ask(REQUEST6, b"system", ["fd01::a"], b"another") is None
    assert server.ask(RENEW6, b"system", ["fd09::a"], b"another") is None


@pytest.mark.parametrize("mode", MODES[1:])
def test_an_address_that_the_guest_makes_itself_is_not_leased(mode):
    offer = Server("fd01::a", mode=mode, options=[("59", "tftp://a")]).ask(SOLICIT6, b"rom", [])

    assert (offer.addresses, offer.statuses, offer.options[59]) == ([], {NO_ADDRESSES}, b"tftp://a")


def test_slaac_alone_needs_no_server():
    assert Roster().text(service("fd01::a", mode="slaac"), DhcpSettings()) is None


@pytest.mark.parametrize(
    ("name", "value", "code", "sent"),
    [
        ("dns-server", "[fd53::1], ::", 23, packed("fd53::1", "fd01::2")),
        ("dns-server", "", 23, None),
        ("domain-search", "a.example.,b", 24, b"\1a\7example\0\1b\0"),
        ("ntp-server", "fd01::7,ff05::101", 56, dhcp.pack6([(1, packed("fd01::7")), (2, packed("ff05::101"))])),
        ("ntp-server", "time.example", 56, dhcp.pack6([(3, b"\4time\7example\0")])),
        ("information-refresh-time", "1h", 32, (3600).to_bytes(4)),
        ("option6:bootfile-url", 'a, "é" #1', 59, 'a, "é" #1'.encode()),
        ("bootfile-param", "quiet,root=/dev/a", 60, b"\0\5quiet\0\x0broot=/dev/a"),
        ("16", "343,HTTPClient", 16, b"\0\0\1\x57\0\x0aHTTPClient"),
        ("39", "web.example", 39, b"\4\3web\7example\0"),
        ("1000", "01:ff", 1000, b"\1\xff"),
        ("1000", "300", 1000, b"\1\x2c"),
        ("1000", "1i", 1000, b"\0\0\0\1"),
        ("1000", "fd01::7", 1000, packed("fd01::7")),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_an_option_has_its_type_s_form(name, value, code, sent):
    assert Server("fd01::a", options=[(name, value)]).ask(INFORM6, None, wishes=[code]).options.get(code) == sent


@pytest.mark.parametrize("mode", MODES)
def test_every_option_number_arrives_if_it_is_asked_for(mode):
    special = {16: "1,a", 32: "600", 82: "600", 83: "600"} | dict.fromkeys([22, 23, 27, 28, 31], "fd01::7")
    for number in {*range(1, 150), 65535} - RESERVED[6]:
        server = Server("fd01::a", mode=mode, options=[(str(number), special.get(number, "a.example"))])

        assert server.ask(INFORM6, b"system", wishes=[number]).options.keys() == {1, 2, number}


def test_a_port_s_options_win_over_an_add_on_s_and_those_over_the_defaults():
    added = [DhcpOption(*it, 6) for it in (("59", "all"), ("41", "UTC"), ("24", "a"), ("23", "bad"), ("2", "01:02"))]
    server = Server("fd01::a", options=[("tag:ipxe6,59", "script")], additions=[DhcpAddition("net", added)])

    plain, ipxe = (server.ask(INFORM6, b"system", options=marks) for marks in ({}, dhcp.IPXE6))

    assert [plain.options[it] for it in (59, 41, 24, 23)] == [b"all", b"UTC", b"\1a\0", packed("fd01::2")]
    assert (ipxe.options[59], len(plain.every)) == (b"script", len(plain.options))


def test_a_damaged_message_is_answered_properly_or_not_at_all():
    server, chance, answered = Server("fd01::a"), random.Random(0), 0
    for _ in range(3000):
        kind = chance.choice([SOLICIT6, REBIND6, CONFIRM6])
        data = bytearray(dhcp.message6(kind, b"system", ["fd01::a"], options={25: bytes(12)}, wishes=[23]))
        data[chance.randrange(len(data))] = chance.randrange(30)
        if reply := server.responder.answer(MAC, bytes(data[: chance.choice([None, chance.randrange(len(data))])])):
            answered += 1
            assert set(dhcp.Reply6(reply).addresses) <= {"fd01::a"}

    assert 500 < answered < 2500


def test_a_roster_that_follows_its_leases_writes_what_a_new_one_would():
    roster = Roster()
    for each in (service("fd01::a"), service("fd02::b"), service("fd02::b", mode=MODES[1]), service()):
        assert roster.text(each, DhcpSettings()) == Roster().text(each, DhcpSettings())


@pytest.mark.parametrize("seconds", [-2, 0, 119])
def test_a_lease_lasts_two_minutes_at_least_or_for_ever(seconds):
    with pytest.raises(ValidationError, match="at least 120, or -1"):
        DhcpSettings(dhcp_lease_duration=seconds)
