"""`python -m bench.shortcuts`: the CPU time of what leans on a library's private parts, against the plain call."""

import asyncio
import http.client
import tempfile
import threading
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import uvicorn
import uvloop
from starlette.responses import Response
from starlette.websockets import WebSocket, WebSocketDisconnect
from websockets.sync.client import connect

from netmuster.extensions.server import statements
from netmuster.model import link
from netmuster.server.link import vetting
from netmuster.server.transport import http as transport
from netmuster.server.transport.addresses import Listener
from netmuster.server.transport.websocket import taking_messages
from tests.support.cloud import Cloud

ROUNDS, COUNT = 5, 2000


@contextmanager
def serving(application, **plain):
    """Gives its address, and the clock of its thread."""
    door, done, config = Listener.bind("127.0.0.1:0"), threading.Event(), uvicorn.Config

    async def serve():
        async with transport.listening(application, [door], None):
            await asyncio.to_thread(done.wait)

    with patch.object(uvicorn, "Config", lambda *given, **options: config(*given, **options | plain)):
        door.listen()
        (thread := threading.Thread(target=lambda: uvloop.run(serve()))).start()
        try:
            clock = time.pthread_getcpuclockid(thread.ident)
            yield f"127.0.0.1:{door.socket.getsockname()[1]}", lambda: time.clock_gettime(clock)
        finally:
            done.set()
            thread.join()


def least(clock, action, count=COUNT):
    """Microseconds for one, in the best round."""
    rounds = []
    for _ in range(ROUNDS):
        began = clock()
        for _ in range(count):
            action()
        rounds.append((clock() - began) / count * 1e6)
    return min(rounds)


def beat(is_plain):
    taken, content = threading.Semaphore(0), link.encode(link.Beat(clock=int(time.time())))

    def take(content):
        vetting.decode(content)
        taken.release()

    async def application(scope, receive, send):
        await (socket := WebSocket(scope, receive, send)).accept()
        with suppress(WebSocketDisconnect), taking_messages(scope, take):
            while True:
                take(await socket.receive_bytes())

    options = {"ws": "websockets-sansio"} if is_plain else {}
    with serving(application, **options) as (address, clock), connect(f"ws://{address}", proxy=None) as client:
        return least(clock, lambda: (client.send(content), taken.acquire()))


def request(is_plain):
    options = {"http": "httptools"} if is_plain else {}
    with (
        serving(Response(b"{}"), **options) as (address, clock),
        closing(http.client.HTTPConnection(address)) as client,
    ):
        return least(clock, lambda: (client.request("GET", "/"), client.getresponse().read()))


def port(is_plain):
    with tempfile.TemporaryDirectory() as folder, closing(Cloud(Path(folder))) as cloud, ExitStack() as stack:
        if is_plain:
            stack.enter_context(patch.object(statements, "_prepared", lambda *_: None))
        network, _ = cloud.start().admin.network_with_subnet("10.0.0.0/16")
        body = {"ports": [{"network_id": network["id"]}] * 100}
        return least(time.process_time, lambda: cloud.admin.expect(201, "POST", "/ports", body), 3) / 100


if __name__ == "__main__":
    for what, measure in (("a beat", beat), ("a request's transport", request), ("a port in a bulk", port)):
        print(f"{what}: {measure(False):.0f} µs of CPU, and {measure(True):.0f} µs the plain way")
