"""Runs inside lab guests: `mirror.py serve NAME PORT...` tells each caller what it saw, and `mirror.py ask` calls."""

import http.client
import http.server
import json
import socket
import socketserver
import ssl
import struct
import sys
import threading
import time
from pathlib import Path

_PROXY_V2 = b"\r\n\r\n\0\r\nQUIT\n"


class Mirror(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def handle(self):
        self.proxied, start = None, self.rfile.peek(16)
        if start.startswith(b"PROXY "):
            self.proxied = [1, self.rfile.readline().decode().split()[2]]
        elif start.startswith(_PROXY_V2):
            rest = self.rfile.read(int.from_bytes(self.rfile.read(16)[14:]))
            self.proxied = [2, socket.inet_ntoa(rest[:4]) if rest else None]
        super().handle()

    def do_GET(self):
        name, port = sys.argv[2], self.server.server_address[1]
        if self.path == "/slow":
            time.sleep(2)
        is_sick = self.path == "/health" and Path(f"/run/{name}.{port}.sick").exists()
        is_refused = self.path == "/strict" and (self.request_version, self.headers["Host"]) != (
            "HTTP/1.1",
            "shop.test",
        )
        peer = self.client_address[0].removeprefix("::ffff:")
        seen = {
            "name": name,
            "port": port,
            "peer": peer,
            "proxied": self.proxied,
            "headers": {key: ", ".join(self.headers.get_all(key)) for key in self.headers},
        }
        body = json.dumps(seen).encode()
        self.send_response(503 if is_sick or is_refused else 200)
        if self.path == "/login":
            self.send_header("Set-Cookie", f"a#b$c={name}{time.time_ns()}")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format, *arguments):
        pass


class Server(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6
    allow_reuse_address = daemon_threads = True


def serve():
    for port in sys.argv[3:]:
        threading.Thread(target=Server(("::", int(port)), Mirror).serve_forever).start()


def _one(address, port=80, path="/", headers=None, from_port=0, tls=False):
    options = {"timeout": 5, "source_address": ("", from_port) if from_port else None}
    if tls:
        connection = http.client.HTTPSConnection(address, port, context=ssl._create_unverified_context(), **options)
    else:
        connection = http.client.HTTPConnection(address, port, **options)
    try:
        connection.timeout = 1  # For a VIP that drops its callers.
        connection.connect()
        connection.sock.settimeout(5)
        if from_port:  # So that it is free again at once.
            connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        connection.request("GET", path, headers={key: value.encode() for key, value in (headers or {}).items()})
        return _seen(connection)
    except OSError as error:
        return {"name": "-", "status": type(error).__name__}
    finally:
        connection.close()


def _seen(connection):
    with connection.getresponse() as response:
        text = response.read().decode()
        seen = json.loads(text) if text.startswith("{") else {"name": text if response.status == 200 else "-"}
        return seen | {"status": response.status, "reply": {key.lower(): it for key, it in response.getheaders()}}


def ask():
    """Reads a JSON list of requests, and prints what came of each."""
    print(json.dumps([_one(**request) for request in json.load(sys.stdin)]))


def linger():
    """Keeps connections to an address. For each path that it reads, it asks on the next one that has been idle."""
    connections = [http.client.HTTPConnection(sys.argv[2], timeout=5) for _ in range(int(sys.argv[3]))]
    for each in connections:
        each.request("GET", "/")
        each.getresponse().read()
    print(flush=True)
    for path, each in zip(sys.stdin, connections, strict=False):
        each.request("GET", path.strip())
        print(json.dumps(_seen(each)), flush=True)


{"serve": serve, "ask": ask, "linger": linger}[sys.argv[1]]()
