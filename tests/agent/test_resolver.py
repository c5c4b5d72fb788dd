"""The host's resolver, asked directly, with no name server outside."""

import asyncio
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netmuster.services.dns.agent.resolver import server, wire
from netmuster.services.dns.agent.resolver.outside import Outside

VIEW = {"network_id": "own", "project_id": "p", "router_ids": ["r"], "fleets_domain": "local"}
VIEW |= {"servers": [], "uses_hosts_resolvers": True}
OUTSIDE = b"asked outside"


def question(name, type=wire.A, kind=1, flags=0x0100, more=b""):
    labels = b"".join(bytes([len(it)]) + it.encode() for it in name.split("."))
    return struct.pack("!6H", 7, flags, 1, 0, 0, bool(more)) + labels + struct.pack("!BHH", 0, type, kind) + more


@pytest.fixture
def resolver(monkeypatch):
    async def ask(*arguments):
        return OUTSIDE

    monkeypatch.setattr(Outside, "ask", ask)
    it = server.Server()
    for id, project_id, address in (("theirs", "q", "10.6.0.1"), ("ours", "p", "10.2.0.1")):
        it.put(f"zone/{id}", {"domain": "local", "addresses": {id: [address]}, "labels": {id: ["db", project_id]}})
    it.put("zone/p", {"domain": "", "addresses": {"f": ["203.0.113.7"]}, "labels": {"f": ["www.example.org", "p"]}})
    it.put("router/r", {"network_ids": ["theirs", "ours"]})
    for key in ("view/own", "view/other"):
        it.put(key, VIEW)
    return it


def ask(resolver, message, key="view/own"):
    return asyncio.run(resolver.answer(key, message, by_tcp=False))


def test_another_project_s_network_cannot_shadow_a_name(resolver):
    reply = ask(resolver, question("DB.local"))
    assert (reply[6:8], reply[-4:]) == (b"\0\1", bytes([10, 2, 0, 1]))


def test_a_floating_ip_is_answered_both_ways(resolver):
    assert ask(resolver, question("www.example.org")).endswith(bytes([203, 0, 113, 7]))
    assert ask(resolver, question("7.113.0.203.in-addr.arpa", wire.PTR)).endswith(b"\3www\7example\3org\0")
    assert ask(resolver, question("mail.example.org")) == OUTSIDE


@pytest.mark.parametrize("how", [{"flags": 5 << 11}, {"flags": 4 << 11}, {"type": 252}, {"type": 251}, {"kind": 3}])
def test_updates_notices_transfers_and_versions_do_not_go_outside(resolver, how):
    assert wire.code_of(ask(resolver, question("example.com", **how))) == wire.REFUSED


@pytest.mark.parametrize(
    ("name", "type", "goes_out"),
    [
        ("printer", 16, False),
        ("org", 48, True),
        ("gone.local", wire.A, False),
        ("9.9.9.10.in-addr.arpa", wire.PTR, False),
        ("0.10.in-addr.arpa", 6, False),
        ("d.f.ip6.arpa", 2, False),
        ("8.8.8.8.in-addr.arpa", wire.PTR, True),
        ("192.in-addr.arpa", 2, True),
        ("arpa", 2, True),
    ],
)
def test_what_would_tell_of_the_host_s_neighbours_stays_inside(resolver, name, type, goes_out):
    assert (ask(resolver, question(name, type)) == OUTSIDE) == goes_out


def test_only_the_question_goes_outside():
    edns, client_subnet = b"\0\0\x29\x04\xd0\0\0\x80\0", b"\0\x08\0\x04\0\1\0\0"
    passed = wire.Query(question("example.com", more=edns + b"\0\x08" + client_subnet)).passed_on()
    assert passed == question("example.com", more=edns + b"\0\0")


def test_one_network_s_flood_uses_up_only_its_own_allowance(resolver, monkeypatch):
    monkeypatch.setattr(server, "QUERIES_PER_SECOND", 0.01)
    replies = [ask(resolver, question("example.com"), key) for key in ("view/own", "view/own", "view/other")]
    assert [reply == OUTSIDE for reply in replies] == [True, False, True]
    assert wire.code_of(ask(resolver, question("db.local"))) == wire.NO_ERROR


@given(st.binary(max_size=80))
def test_any_bytes_are_answered_or_refused(rest):
    try:
        query = wire.Query(question("a")[:12] + rest)
    except ValueError:
        return
    assert query.is_answered_by(query.reply(wire.REFUSED))
    assert query.reversed_range is None
