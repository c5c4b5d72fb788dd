"""Runs inside lab guests: `web.py serve NAME [CERTIFICATE]` is a pool's member, and `web.py load URL` its client."""

import http.client
import http.server
import signal
import socketserver
import ssl
import sys
import threading
import time
import uuid
from pathlib import Path


class Member(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_GET(self):
        name = sys.argv[2]
        is_sick = self.path.startswith("/health") and Path(f"/run/{name}.sick").exists()
        is_refused = self.path == "/strict" and (self.request_version, self.headers["Host"]) != (
            "HTTP/1.1",
            "shop.test",
        )
        self.send_response(503 if is_sick or is_refused else 200)
        if self.path == "/login":
            self.send_header("Set-Cookie", f"session={uuid.uuid4()}")
        self.send_header("Content-Length", len(name))
        self.end_headers()
        self.wfile.write(name.encode())

    def log_message(self, format, *arguments):
        print(self.path, flush=True)


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True


def serve():
    if certificate := sys.argv[3:]:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*certificate)
    server = Server(("", 80), Member)
    if certificate:
        server.socket = context.wrap_socket(server.socket, server_side=True)
    server.serve_forever()


def load():
    """Requests over new and kept connections, until SIGINT. Prints each outcome."""
    stop = threading.Event()
    signal.signal(signal.SIGINT, lambda *_: stop.set())
    deadline, kept = time.monotonic() + 120, http.client.HTTPConnection(sys.argv[2], timeout=10)
    while not stop.is_set() and time.monotonic() < deadline:
        for connection in (kept, http.client.HTTPConnection(sys.argv[2], timeout=10)):
            try:
                connection.request("GET", "/")
                with connection.getresponse() as response:
                    response.read()
                    print(response.status, flush=True)
            except (OSError, http.client.HTTPException) as error:
                print(repr(error), flush=True)
                connection.close()


def ask():
    """`web.py ask HOST PATH COUNT [COOKIE]` prints who answered each request, and any cookie that it set."""
    for _ in range(int(sys.argv[4])):
        connection = http.client.HTTPConnection(sys.argv[2], timeout=10)
        connection.request("GET", sys.argv[3], headers={"Cookie": sys.argv[5]} if sys.argv[5:] else {})
        with connection.getresponse() as response:
            name = response.read().decode() if response.status == 200 else response.status
            print(name, response.getheader("Set-Cookie", "").partition(";")[0])


{"serve": serve, "load": load, "ask": ask}[sys.argv[1]]()
