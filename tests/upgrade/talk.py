"""TCP traffic for lab guests. A client runs until its input closes, and exits with an error at the first fault."""

import select
import socket
import socketserver
import sys
import time

_LIMIT_SECONDS = 600


class _Echo(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            self.wfile.write(line)


def echo(port):
    with socketserver.ThreadingTCPServer(("", int(port)), _Echo) as server:
        deadline, server.timeout, server.daemon_threads = time.monotonic() + _LIMIT_SECONDS, 1, True
        while time.monotonic() < deadline:
            server.handle_request()


def converse(address, port):
    """Speaks on one connection from first to last, and on a new one each time too."""
    deadline, count = time.monotonic() + _LIMIT_SECONDS, 0
    with socket.create_connection((address, int(port)), 30) as lasting:
        print("ready", flush=True)
        while time.monotonic() < deadline:
            is_last = bool(select.select([sys.stdin], [], [], 0.1)[0])
            with socket.create_connection((address, int(port)), 30) as brief:
                for connection in (lasting, brief):
                    connection.sendall(line := b"%8d\n" % count)
                    assert connection.recv(len(line)) == line, f"exchange {count} got no echo"
            count += 1
            if is_last:
                return print(count)
    sys.exit("It was never told to stop.")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
