"""Two programs for lab guests, to see where connections lead and whether they last, and the verbs that run them."""

import select
import socket
import struct
import subprocess
import sys
from contextlib import contextmanager, suppress

_IDLE_SECONDS, _MOST_ROUNDS = 120, 10_000
_INIT, _INIT_ACK, _COOKIE_ECHO, _COOKIE_ACK, _TAG = 1, 2, 10, 11, 7


@contextmanager
def _running(site, guest, *arguments):
    command = site.lab.command(guest, sys.executable, "-P", "-S", __file__, *map(str, arguments))
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as program:
        assert program.stdout.readline() == "ready\n"
        yield program


def answering(site, guest, *ports):
    """Answers on these TCP and UDP ports, and on every SCTP port, with "GUEST:PORT from CALLER"."""
    return _running(site, guest, "answer", guest, *ports)


@contextmanager
def asking(site, guest):
    """Yields a function that gives the answer, or "silence" or "refusal". Those with one `line` share a connection."""
    with _running(site, guest, "ask") as program:

        def ask(address, port, protocol="tcp", line="-", patience=5):
            print(address, port, protocol, line, patience, file=program.stdin, flush=True)
            return program.stdout.readline().strip()

        yield ask


def _sctp(source, destination, chunk, words=b""):
    """The kernel may have no SCTP sockets, so the packets that open an association are made by hand."""
    head = struct.pack("!HHI", source, destination, 0 if chunk == _INIT else _TAG)
    body = struct.pack("!BBHIIHHI", chunk, 0, 20 + len(words), _TAG, 1500, 1, 1, 1) + words + bytes(-len(words) % 4)
    crc = 0xFFFFFFFF
    for byte in head + bytes(4) + body:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 * (crc & 1))
    return head + struct.pack("<I", crc ^ 0xFFFFFFFF) + body


def answer(name, *ports):
    listeners = [socket.create_server(("", int(it)), family=socket.AF_INET6, dualstack_ipv6=True) for it in ports]
    datagrams = [socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) for _ in ports]
    for each, port in zip(datagrams, ports, strict=True):
        each.bind(("", int(port)))
    sctp, streams = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_SCTP), []

    def words(port, caller):
        return f"{name}:{port} from {caller[0].removeprefix('::ffff:')}".encode()

    print("ready", flush=True)
    for _ in range(_MOST_ROUNDS):
        ready = select.select([sys.stdin, sctp, *listeners, *datagrams, *streams], [], [], _IDLE_SECONDS)[0]
        if not ready or (each := ready[0]) is sys.stdin:
            return
        if each in listeners:
            streams.append(each.accept()[0])
        elif each in datagrams:
            caller = each.recvfrom(9)[1]
            each.sendto(words(each.getsockname()[1], caller), caller)
        elif each is sctp:
            packet, caller = sctp.recvfrom(99)
            source, port = struct.unpack_from("!HH", packet, 20)
            reply = _INIT_ACK if packet[32] == _INIT else _COOKIE_ACK
            sctp.sendto(_sctp(port, source, reply, words(port, caller)), caller)
        else:
            with suppress(OSError):
                if each.recv(9):
                    each.send(words(each.getsockname()[1], each.getpeername()))
                    continue
            streams.remove(each)


def _exchange(lines, address, port, protocol, line, patience):
    is_sctp, wire = protocol == "sctp", lines.get(line)
    if is_new := wire is None or line == "-":
        kind = {"tcp": socket.SOCK_STREAM, "udp": socket.SOCK_DGRAM, "sctp": socket.SOCK_RAW}[protocol]
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        wire = lines[line] = socket.socket(family, kind, socket.IPPROTO_SCTP if is_sctp else 0)
    wire.settimeout(float(patience))
    if is_new:
        wire.connect((address, int(port)))
    if is_new and is_sctp:
        wire.send(_sctp(5000, int(port), _INIT))
        wire.recv(200)
    wire.send(_sctp(5000, int(port), _COOKIE_ECHO) if is_sctp else b"?")
    return wire.recv(200)[52 if is_sctp else 0 :].rstrip(b"\0").decode()


def ask():
    lines = {}
    print("ready", flush=True)
    for question in sys.stdin:
        try:
            print(_exchange(lines, *question.split()), flush=True)
        except TimeoutError:
            print("silence", flush=True)
        except OSError:
            print("refusal", flush=True)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
