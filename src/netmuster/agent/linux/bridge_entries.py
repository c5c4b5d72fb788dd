"""Writes one forwarding entry by netlink, since `bridge` reads every device of the machine each time that it starts."""

import os
import socket
import struct

from netmuster.agent.linux.devices import Device

_NEW_NEIGHBOUR = 28
_CREATE_OR_REPLACE = 0x505  # And say how it went.
_STATIC, _OF_THE_BRIDGE, _MAC = 0x42, 0x4, 2
_REQUEST = struct.Struct("=IHH8x B3xiHBx HH6s2x")


def pin(mac: str, port: Device) -> None:
    """As `bridge fdb replace MAC dev PORT master static`."""
    entry = socket.AF_BRIDGE, port.index, _STATIC, _OF_THE_BRIDGE, 10, _MAC, bytes.fromhex(mac.replace(":", ""))
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.send(_REQUEST.pack(_REQUEST.size, _NEW_NEIGHBOUR, _CREATE_OR_REPLACE, *entry))
        if code := -struct.unpack_from("=i", kernel.recv(4096), 16)[0]:
            raise OSError(code, f"Cannot tie {mac} to {port.name}: {os.strerror(code)}")
