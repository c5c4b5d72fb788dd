"""The server's WebSocket. Its short way for small messages must not change what arrives, or its order."""

import asyncio
import random
import socket
import ssl
from contextlib import suppress
from itertools import pairwise

import pytest
import uvloop
from starlette.websockets import WebSocket, WebSocketDisconnect
from websockets.asyncio.client import connect
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri

from netmuster.model.errors import NetmusterError
from netmuster.server.transport import tls
from netmuster.server.transport.addresses import Listener
from netmuster.server.transport.http import listening
from netmuster.server.transport.websocket import taking_messages

END = b"the end"


async def deliver(chunks):
    """Returns each message that arrived, and whether it came the short way."""
    arrived, ended = [], asyncio.Event()

    def take(content, is_short=True):
        if is_short and content == b"refuse":
            raise NetmusterError("Not this way.")
        ended.set() if content == END else arrived.append((content, is_short))

    async def application(scope, receive, send):
        link = WebSocket(scope, receive, send)
        await link.accept()
        with suppress(WebSocketDisconnect), taking_messages(scope, take):
            await link.send_bytes(b"ready")
            while True:
                take(await link.receive_bytes(), is_short=False)

    door = Listener.bind("127.0.0.1:0")
    async with (
        asyncio.timeout(30),
        listening(application, [door], None),
        connect(f"ws://127.0.0.1:{door.socket.getsockname()[1]}", proxy=None, compression=None) as client,
    ):
        await client.recv()
        for chunk in [*chunks, frame(END)]:
            client.transport.write(chunk)
            for _ in range(5):  # So that the server reads each by itself.
                await asyncio.sleep(0)
        await ended.wait()
    return arrived


def frame(content, opcode=Opcode.BINARY, is_last=True):
    return Frame(opcode, content, is_last).serialize(mask=True)


def test_small_messages_go_the_short_way_also_after_one_that_did_not():
    messages = [b"", b"a" * 125, b"b" * 126, b"c", b"d" * 2**16, b"e", b"refuse", b"f"]

    arrived = asyncio.run(deliver(map(frame, messages)))

    assert arrived == [(each, len(each) <= 125 and each != b"refuse") for each in messages]


@pytest.mark.parametrize("longest_read", [3, 200, 100_000])
def test_messages_arrive_whole_and_in_order_however_they_are_cut(longest_read):
    rng, messages, stream = random.Random(1), [], b""
    for _ in range(60):
        # Its content looks like small frames, to catch a reader that has lost its place.
        content = (frame(rng.randbytes(3)) * 9000)[: rng.choice([0, 9, 9, 125, 126, min(longest_read * 9, 70_000)])]
        whole = frame(content)
        in_parts = frame(content[:4], is_last=False) + frame(b"", Opcode.PING) + frame(content[4:], Opcode.CONT)
        stream += rng.choice([whole, whole, in_parts, frame(b"?", Opcode.PING) + whole])
        messages.append(content)
    cuts = [0]
    while cuts[-1] < len(stream):
        cuts.append(cuts[-1] + rng.randint(1, longest_read))

    arrived = asyncio.run(deliver(stream[start:end] for start, end in pairwise(cuts)))

    assert [content for content, _ in arrived] == messages


def test_the_server_stops_cleanly_after_a_host_said_goodbye_and_lost_power(tmp_path, monkeypatch):
    """TLS then holds the connection half closed, waiting for the host's last word."""
    authority, serving = tls.new_authority(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (tmp_path / "server.pem").write_bytes(tls.new_server_certificate(authority, ["127.0.0.1"]))
    serving.load_cert_chain(tmp_path / "server.pem")
    (trusting := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)).check_hostname = False
    trusting.verify_mode = ssl.CERT_NONE
    monkeypatch.setattr(Listener, "encrypted", True)
    door = Listener.bind("127.0.0.1:0")

    async def application(scope, receive, send):
        await (link := WebSocket(scope, receive, send)).accept()
        await link.receive()

    def say_goodbye(host):
        host.connect(door.socket.getsockname())
        protocol = ClientProtocol(parse_uri("wss://127.0.0.1"))
        protocol.send_request(protocol.connect())
        host.sendall(*protocol.data_to_send())
        protocol.receive_data(host.recv())
        host.sendall(frame(b"", Opcode.CLOSE))
        protocol.receive_data(host.recv())
        return protocol.close_rcvd

    async def serve(host):
        async with asyncio.timeout(30), listening(application, [door], serving):
            return await asyncio.to_thread(say_goodbye, host)

    with trusting.wrap_socket(socket.socket()) as host:
        host.settimeout(30)
        assert uvloop.run(serve(host)) is not None
