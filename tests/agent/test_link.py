"""The host's end of the link, against a server that misbehaves."""

import asyncio
import socket
import ssl
from contextlib import suppress

import uvloop
from websockets.server import ServerProtocol

from netmuster.agent.runtime.identity import Contact, Identity
from netmuster.lab.simulated import SimulatedHost, simulated_settings
from netmuster.server.transport import tls


def accept_and_hang_up(listener, context):
    """In one packet, which is how a host that was held up for a while finds them."""
    with context.wrap_socket(listener.accept()[0], server_side=True) as connection:
        protocol = ServerProtocol()
        protocol.receive_data(connection.recv())
        protocol.send_response(protocol.accept(*protocol.events_received()))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, True)
        connection.sendall(*protocol.data_to_send())
        connection.setblocking(False)
        with suppress(ssl.SSLWantReadError):
            connection.unwrap()


def test_a_host_tries_again_when_the_link_is_closed_as_it_opens(tmp_path):
    authority, context = tls.new_authority(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (tmp_path / "server.pem").write_bytes(tls.new_server_certificate(authority, ["127.0.0.1"]))
    context.load_cert_chain(tmp_path / "server.pem")

    async def is_still_trying(listener):
        contact = Contact((f"https://127.0.0.1:{listener.getsockname()[1]}",), tls.certificate_of(authority))
        host = SimulatedHost(
            simulated_settings("a", "nova", "192.0.2.1"), "192.0.2.1", [], Identity.new(), contact, None
        )
        link = asyncio.create_task(host.link.run())
        with suppress(TimeoutError):
            for _ in range(3):
                await asyncio.to_thread(accept_and_hang_up, listener, context)
        return not link.done() or link.result()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(10)
        assert uvloop.run(is_still_trying(listener))
