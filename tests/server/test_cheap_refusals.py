"""Past a limit, a head or a body is refused before it has cost much."""

import json
import socket
import tracemalloc
from contextlib import ExitStack, closing, contextmanager, suppress
from types import SimpleNamespace

import pytest

from netmuster.client.waiting import wait_for
from netmuster.server.metering import limits
from tests.support.cloud import Cloud

pytestmark = pytest.mark.slow

MIB = 2**20
PING = b"GET /healthz HTTP/1.1\r\nHost: x\r\n"
POST = b"POST /v3/auth/tokens HTTP/1.1\r\nHost: x\r\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with closing(Cloud(tmp_path_factory.mktemp("server"))) as cloud:
        yield cloud.start()


@contextmanager
def memory():
    used = SimpleNamespace()
    tracemalloc.start()
    try:
        yield used
        used.peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def connect(server):
    host, port = server.url.removeprefix("http://").split(":")
    return socket.create_connection((host, int(port)), timeout=60)


def exchange(server, *parts):
    """All that comes back until the server closes."""
    answer = b""
    with connect(server) as client:
        with suppress(ConnectionError):
            for part in parts:
                client.sendall(part)
        with suppress(ConnectionError):
            while more := client.recv(2**16):
                answer += more
    return answer


def head(size):
    return (PING + b"Connection: close\r\nPad: ").ljust(size - 4, b"x") + b"\r\n\r\n"


@pytest.mark.parametrize(
    "before",
    [
        b"",
        PING + b"\r\n",
        POST + b"Content-Length: 2\r\n\r\n{}",
        POST + b"Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n",
    ],
    ids=["first", "after a head", "after a body", "after chunks"],
)
def test_the_limit_of_a_head_is_exact(server, before):
    for size in (limits.HEAD_BYTES + 1, 160 * 2**10):
        assert b"head may have at most" in exchange(server, before + head(size))

    answer = exchange(server, before + head(limits.HEAD_BYTES))

    assert (answer.count(b"HTTP/1.1 "), answer.endswith(b'{"status":"ok"}')) == (1 + bool(before), True)


def test_the_limit_of_headers_is_exact(server):
    def with_headers(count):
        return exchange(server, PING + b"Connection: close\r\n" + b"a:b\r\n" * (count - 2) + b"\r\n")

    assert with_headers(limits.HEADERS).startswith(b"HTTP/1.1 200")
    assert b"at most 100 headers" in with_headers(limits.HEADERS + 1)


@pytest.mark.parametrize(
    "flood",
    [
        PING + b"a:b\r\n" * 17_000,
        POST + b"Transfer-Encoding: chunked\r\n\r\n0\r\n" + b"a:b\r\n" * 40_000,
        (PING + b"\r\n") * 5000,
    ],
    ids=["headers", "trailers", "requests"],
)
def test_very_many_small_things_cost_less_than_a_few_reads(server, flood):
    with memory() as used:
        assert exchange(server, flood).startswith(b"HTTP/1.1 ")

    assert used.peak < MIB


@pytest.mark.parametrize(
    "body",
    [
        lambda: {"port": dict.fromkeys(map(str, range(300_000)), 0)},
        lambda: {"port": dict.fromkeys(map(str, range(100_000)), 0)},
        lambda: {"ports": [{"fixed_ips": [dict.fromkeys(map(str, range(400)), 0)] * 256}]},
        lambda: {"port": {"fixed_ips": [[]] * 1_300_000}},
    ],
    ids=["keys", "fewer keys", "nested keys", "lists"],
)
def test_a_body_of_very_many_values_is_refused_cheaply(server, body):
    member, content = server.member, json.dumps(body(), separators=(",", ":")).encode()

    with memory() as used:
        error = member.refused(400, "POST", "/ports", content)

    assert "keys and list members" in error["message"]
    assert used.peak < 32 * MIB


def test_commas_and_brackets_in_text_are_not_values(server):
    networks = [{"name": ',[{"' * 63, "description": "\\," * 127}] * 1000

    made = server.member.expect(201, "POST", "/networks", {"networks": networks})["networks"]

    assert made[-1].items() >= networks[0].items()


def test_stalled_bodies_take_a_bounded_room_and_only_their_own_projects(server):
    start = f"POST /v2.0/networks HTTP/1.1\r\nHost: x\r\nX-Auth-Token: {server.member.token}\r\n"
    stalled = f"{start}Content-Length: {limits.BODY_BYTES}\r\n\r\n".encode() + b" " * (limits.BODY_BYTES - 1)
    large, admin = b'{"network": {}}'.ljust(MIB), server.admin

    with pytest.MonkeyPatch.context() as patch, memory() as used, ExitStack() as stack:
        patch.setattr(limits, "REQUEST_SECONDS", 100)
        for _ in range(50):
            stack.enter_context(connect(server)).sendall(stalled)

        server.member.refused(429, "POST", "/networks", large)
        server.member.create("networks")
        admin.expect(201, "POST", "/networks", large)

    assert used.peak < 32 * MIB
    wait_for(lambda: server.member.request("POST", "/networks", large).ok, "the room to be given back")


@pytest.mark.parametrize(
    "rest", [PING + b"Content-Length: 9999999\r\n\r\n{", PING + b"\r\n"], ids=["body", "blank line"]
)
def test_a_connection_that_only_trickles_after_its_answer_is_dropped(server, monkeypatch, rest):
    monkeypatch.setattr(limits, "REQUEST_SECONDS", 0.3)
    with connect(server) as client:
        client.sendall(rest.replace(b"GET /healthz", b"GET /nowhere"))
        reply = client.makefile("rb")
        assert reply.read(12) == b"HTTP/1.1 404"
        with suppress(ConnectionError):
            client.sendall(b"\r\n")

            assert reply.read().endswith(b"}}")
