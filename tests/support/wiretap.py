"""`python wiretap.py DEVICE...` says what crosses those devices between hosts, until its input is closed."""

import json
import select
import socket
import sys
from collections import Counter

MARKER = b"tenant's secret!"
_MOST_PACKETS = 10**6


def kind_of(frame):
    """Such as "udp 4789", "icmp" or "gre". None for what is no IPv4, or is a host's link."""
    if frame[12:14] != b"\x08\x00" or (protocol := frame[23]) == socket.IPPROTO_TCP:
        return None
    if protocol == socket.IPPROTO_UDP:
        return f"udp {int.from_bytes(frame[36:38])}"
    if protocol == socket.IPPROTO_ICMP and frame[34] == 3 and frame[51] == socket.IPPROTO_UDP:
        return f"udp {int.from_bytes(frame[64:66])}"  # A port was closed. This is as much as the packet that it quotes.
    return {socket.IPPROTO_ICMP: "icmp", socket.IPPROTO_GRE: "gre"}.get(protocol, str(protocol))


def main(devices):
    seen, taps = Counter(), [socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) for _ in devices]
    for tap, device in zip(taps, devices, strict=True):
        tap.bind((device, 3))
    print("ready", flush=True)
    for _ in range(_MOST_PACKETS):
        if (ready := select.select([sys.stdin, *taps], [], [])[0]) == [sys.stdin]:
            break
        for frame in (tap.recv(65536) for tap in ready if tap is not sys.stdin):
            seen.update(filter(None, [kind_of(frame), "marker" * (MARKER in frame)]))
    print(json.dumps(seen))


if __name__ == "__main__":
    main(sys.argv[1:])
