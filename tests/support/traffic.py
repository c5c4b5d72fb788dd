"""Programs that run in lab guests, to see from packets what a move does. Each prints JSON when its input closes."""

import errno
import json
import os
import select
import selectors
import socket
import struct
import sys
import time
from contextlib import suppress

PORT = 7200
_LIMIT_SECONDS = 600


def _until_told(seconds):
    """Ticks until standard input closes."""
    print("ready", flush=True)
    deadline = time.monotonic() + _LIMIT_SECONDS
    while time.monotonic() < deadline and not select.select([sys.stdin], [], [], seconds)[0]:
        yield


def gaps(interval, *addresses):
    """Pings each address. Gives its longest silence in seconds, by the kernel's times, and the duplicate replies.

    `outage` is the longest silence in which a ping was lost, and not merely late.
    """
    with suppress(PermissionError):  # Or its own waits for the lab's cores would count as silence.
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    wire = socket.socket(socket.AF_INET, socket.SOCK_RAW | socket.SOCK_NONBLOCK, socket.IPPROTO_ICMP)
    wire.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**22)
    wire.setsockopt(socket.SOL_SOCKET, 35, 1)  # SO_TIMESTAMPNS
    last, longest, seen, duplicates, sent = (
        dict.fromkeys(addresses, time.time()),
        dict.fromkeys(addresses, 0),
        set(),
        0,
        0,
    )
    numbers, outage = {}, 0
    for number, _ in enumerate(_until_told(float(interval))):
        body = struct.pack("!HH", os.getpid() % 2**16, number % 2**16)
        request = b"\x08\0" + (-int.from_bytes(b"\x08\0" + body) % 0xFFFF).to_bytes(2) + body
        for address in addresses:
            sent += 1
            try:
                wire.sendto(request, (address, 0))
            except OSError as error:
                if error.errno != errno.ENOBUFS:  # Pings that wait for ARP fill the socket. This one counts as lost.
                    raise
        while select.select([wire], [], [], 0)[0]:
            packet, ((_, _, stamp),), _, (address, _) = wire.recvmsg(64, 64)
            if packet[20] == 0 and address in last:
                seconds, nanoseconds = struct.unpack("qq", stamp)
                at = seconds + nanoseconds / 1e9
                answered = int.from_bytes(packet[26:28])
                if (answered - numbers.get(address, answered - 1)) % 2**16 > 1:
                    outage = max(outage, at - last[address])
                numbers[address] = answered
                longest[address], last[address] = max(longest[address], at - last[address]), at
                duplicates += (address, packet[24:28]) in seen
                seen.add((address, packet[24:28]))
    longest = max(max(longest[address], time.time() - last[address]) for address in addresses)
    return {"gap": longest, "outage": outage, "duplicates": duplicates, "lost": sent - len(seen)}


def _many_files():
    import resource

    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


def accept():
    """Holds connections, idle. At the end it speaks first on each, which only a copied translation lets through."""
    _many_files()
    listener, held = socket.create_server(("", PORT), backlog=4096), []
    listener.setblocking(False)
    for _ in _until_told(0.1):
        try:
            while True:
                held.append(listener.accept()[0])
        except BlockingIOError:
            pass
    waiting, answered = selectors.DefaultSelector(), 0
    for connection in held:
        connection.send(b"?")
        waiting.register(connection, selectors.EVENT_READ)
    while waiting.get_map() and (ready := waiting.select(5)):
        for key, _ in ready:
            waiting.unregister(key.fileobj)
            try:
                answered += key.fileobj.recv(1) == b"?"
            except ConnectionError:
                continue
    return {"held": len(held), "answered": answered}


def connect(count, first_port, *addresses):
    """Opens connections, and echoes on them. Two guests that use the same ports clash behind SNAT; 0 is any port."""
    _many_files()
    waiting = selectors.DefaultSelector()
    for n, address in enumerate(address for address in addresses for _ in range(int(count))):
        source = ("", int(first_port) + n) if int(first_port) else None
        waiting.register(socket.create_connection((address, PORT), 10, source), selectors.EVENT_READ)
    for _ in _until_told(0.05):
        for key, _ in waiting.select(0):
            waiting.unregister(key.fileobj)
            key.fileobj.send(key.fileobj.recv(1))
    return {}


def arp(source, address):
    """Asks who has an address, five times. Gives the fewest and most answers to one question."""
    wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(0x0806))
    wire.bind(("eth0", 0x0806))
    mac, target, counts = wire.getsockname()[4], socket.inet_aton(address), []
    question = (
        b"\xff" * 6 + mac + bytes.fromhex("08060001080006040001") + mac + socket.inet_aton(source) + bytes(6) + target
    )
    for _ in range(5):
        wire.send(question)
        counts.append(0)
        while select.select([wire], [], [], 0.04)[0]:
            frame = wire.recv(64)
            counts[-1] += frame[20:22] == b"\0\2" and frame[28:32] == target
    return sorted(set(counts))


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])), flush=True)
