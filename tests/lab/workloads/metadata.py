"""A service with Nova's contract, which says what it was sent, and a guest's call to it. Run as a script, it serves."""

import json
import sys
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ADDRESS, SECRET = "192.0.2.254", "s3cret"  # Never the link-local one, which may lead to this machine's own cloud.
SETTINGS = f"""
[DEFAULT]
nova_metadata_host = 198.19.0.1
metadata_proxy_shared_secret = {SECRET}
[metadata]
address = {ADDRESS}
"""
_CALL = """
import socket, sys
address, source = sys.argv[1:]
try:
    with socket.create_connection((address, 80), 1.5, (source, 0)) as line:
        line.settimeout(10)
        line.sendall(sys.stdin.buffer.read())
        sys.stdout.buffer.write(line.makefile("rb").read())
except OSError:
    pass
"""


def call(site, guest, request="GET /openstack HTTP/1.1\r\n\r\n", source=""):
    """The status and the body, or None if nothing answers."""
    reply = site.run(guest, sys.executable, "-IS", "-c", _CALL, ADDRESS, source, input=request).stdout
    return (int(reply.split()[1]), reply.partition("\n\n")[2]) if reply else None


def instance_seen(site, guest, **how):
    status, body = call(site, guest, **how) or (None, "")
    return json.loads(body)["headers"]["X-Instance-ID"][0] if status == 200 else None


@contextmanager
def service(site, *tls):
    from netmuster.client.waiting import wait_for

    with site.background("server", sys.executable, "-IS", __file__, *tls):
        wait_for(lambda: ":8775 " in site.out("server", "ss", "-Hltn"), "the metadata service")
        yield


class _Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        headers = {name: self.headers.get_all(name) for name in self.headers}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"path": self.path, "headers": headers, "body": body}).encode())

    do_POST = do_GET  # noqa: N815


if __name__ == "__main__":
    server = ThreadingHTTPServer(("198.19.0.1", 8775), _Echo)
    if sys.argv[1:]:
        import ssl

        (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(sys.argv[1])
        server.socket = context.wrap_socket(server.socket, server_side=True)
    server.serve_forever()
