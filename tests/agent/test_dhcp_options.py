"""Each IPv4 option that the API accepts, as the real dnsmasq sends it."""

import subprocess
from contextlib import closing, contextmanager, suppress
from ipaddress import ip_address
from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec import structs

from netmuster.agent.linux import programs
from netmuster.client.waiting import wait_for
from netmuster.extensions import FixedIp, StaticRoute, Subnet
from netmuster.model.errors import InvalidInput
from netmuster.services.dhcp.agent import dnsmasq
from netmuster.services.dhcp.agent.service import Service
from netmuster.services.dhcp.model import DhcpOption, Lease
from netmuster.services.dhcp.option_names import RESERVED
from netmuster.services.dhcp.server.options import merged
from netmuster.services.dhcp.settings import DhcpSettings
from tests.support import dhcp
from tests.support.own_network import in_own_network

pytestmark = pytest.mark.slow

SUBNET = Subnet("subnet", "net", "10.0.0.0/16", "10.0.0.1", True, (), (), None, None)
ADDRESS = bytes([192, 0, 2, 1])
# Each value, with the bytes that it may mean. Which of them depends on the option.
MEANINGS = {
    "1": {b"1", b"\1", b"\0\1", b"\0\0\0\1"},
    "600": {b"600", b"\2\x58", b"\0\0\2\x58"},
    "192.0.2.1": {b"192.0.2.1", ADDRESS, b"\1" + ADDRESS},
    "10.1.0.0/16,192.0.2.1": {b"10.1.0.0/16,192.0.2.1", b"\x10\x0a\1" + ADDRESS},
    "a.example": {b"a.example", b"\1a\7example\0", b"\0\1a\7example\0"},
    "a, b": {b"a, b", b"\1a\0\1b\0", b"\0\1a\0\1b\0"},
    "1234567890123": {b"1234567890123"},
    'say "é", #1': {'say "é", #1'.encode()},
}


@contextmanager
def serving(folder, option_lists, subnet=SUBNET):
    """A guest for each list. Yields a function that gives the offer to one, when it asks for some options."""
    links = ["link add name eth0 up type veth peer name served", "link set served up", "link set lo up"]
    programs.batch("ip", [*links, "address add 10.0.0.2/16 dev served"])
    for name, value in (("all/accept_local", "1"), ("all/rp_filter", "0"), ("eth0/rp_filter", "0")):
        Path("/proc/sys/net/ipv4/conf", name).write_text(value)  # Both ends are in this namespace.
    leases = [
        Lease(
            f"port{n}", "net", (2 << 40 | n).to_bytes(6).hex(":"), (FixedIp("subnet", str(address)),), tuple(it), False
        )
        for n, it in enumerate(option_lists)
        for address in [ip_address("10.0.1.0") + n]
    ]
    service = Service(SimpleNamespace(network=SimpleNamespace(mtu=1500)), [subnet], {it.id: it for it in leases})
    roster = dnsmasq.Roster([subnet], "domain")
    roster.update(service.leases, {})
    for name, text in (
        roster.files(service) | {"conf": dnsmasq.configuration(service, DhcpSettings(), folder)}
    ).items():
        (folder / name).write_text(text)
    command = programs.locate("dnsmasq"), "--no-daemon", f"--conf-file={folder}/conf"
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, stderr=log) as server,
        closing(dhcp.Line(4)) as line,
    ):

        def offer(n, wishes, marks=()):
            question = dhcp.message(dhcp.DISCOVER, leases[n].mac, {55: bytes(wishes), **dict(marks)})
            return dhcp.Reply(line.exchange([question])[0][0])

        try:
            wait_for(lambda: "/options" in (folder / "log").read_text(), "dnsmasq to read its files")
            yield offer
        finally:
            server.kill()


@in_own_network
def test_every_option_that_is_accepted_arrives(tmp_path):
    accepted = []
    for number in range(1, 256):
        for value in MEANINGS:
            with suppress(InvalidInput):
                accepted += (DhcpOption(**it) for it in merged([], [{"opt_name": str(number), "opt_value": value}]))
    assert {int(it.opt_name) for it in accepted} == set(range(1, 256)) - RESERVED[4]

    wrong = []
    with serving(tmp_path, [[option] for option in accepted]) as offer:
        for n, option in enumerate(accepted):
            number = int(option.opt_name)
            reply = offer(n, [number % 255 or 1])
            sent = ip_address(reply.next_server).packed if number == 255 else reply.options.get(number, b"")
            if (sent.removesuffix(b"\0") if number in (66, 67) else sent) not in MEANINGS[option.opt_value]:
                wrong.append((number, option.opt_value, sent))
    assert wrong == []


@in_own_network
def test_a_text_that_looks_like_something_else_stays_text(tmp_path):
    texts = ["b", "1b", "12s", "123", "ab:cd", "1.2", " a , b "]

    with serving(tmp_path, [[DhcpOption("root-path", text, 4)] for text in texts]) as offer:
        assert [offer(n, [17]).options[17].decode() for n in range(len(texts))] == texts


@in_own_network
def test_what_an_earlier_release_stored_does_not_crash_dnsmasq(tmp_path):
    stored = [("server-ip-address", ""), ("T1", ""), ("T2", ""), ("66", ""), ("67", ""), ("67", "s")]

    with serving(tmp_path, [[DhcpOption(*each, 4)] for each in stored]) as offer:
        assert [offer(n, [1]).kind for n in range(len(stored))] == [dhcp.OFFER] * len(stored)


@in_own_network
def test_an_option_for_some_clients_wins_over_one_for_all(tmp_path):
    own = [DhcpOption("!175,bootfile-name", "first, stage", 4), DhcpOption("option:bootfile-name", "script", 4)]

    with serving(tmp_path, [own]) as offer:
        assert [offer(0, [1], marks).file for marks in ({}, *dhcp.IPXE_MARKS)] == [
            b"first, stage",
            b"script",
            b"script",
        ]


@in_own_network
def test_a_port_s_own_router_is_the_default_among_its_routes(tmp_path):
    subnet = structs.replace(SUBNET, routes=(StaticRoute("10.1.0.0/16", "192.0.2.1"),))
    own = [{}, {"router": "10.0.0.77, 10.0.0.78"}, {"router": ""}, {"121": "0.0.0.0/0,10.0.0.9", "router": "10.0.0.7"}]
    route, via = b"\x10\x0a\1" + ADDRESS, b"\0\x0a\0\0"

    with serving(tmp_path, [[DhcpOption(*it, 4) for it in each.items()] for each in own], subnet) as offer:
        sent = [offer(n, [3, 121]).options[121] for n in range(len(own))]
    assert sent == [route + via + b"\1", route + via + b"\x4d", route, via + b"\x09"]


@pytest.mark.parametrize(("name", "value"), [("mtu", "5"), ("netmask", "255.0.0.0,255.0.0.0"), ("224", "256b")])
def test_what_no_client_could_use_is_refused(name, value):
    with pytest.raises(InvalidInput, match=f"option {name} takes"):
        merged([], [{"opt_name": name, "opt_value": value}])
