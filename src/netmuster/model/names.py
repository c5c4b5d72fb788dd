"""How netmuster's devices and packets are known on a host."""

# Devices are marked as ours by their group, which nftables can match on too.
SEALED = 0x6E6D01
"""The device group of our bridges and their ports. Nothing that comes in there reaches the host itself."""
OPEN = 0x6E6D02
"""The device group of our ports on the operator's own bridge, where the host is a neighbour like any other."""
ENCRYPTED = 0x6E6D10  # The group of our WireGuard devices.
WIREGUARD_PORTS = (4786, 4787)  # Generations of keys take turns at them.
PROBE_TOS = 0x10  # The type of service by which probes are told from other pings.
VXLAN_PORT = 4789
"""The tunnels' UDP port, unless `TunnelSetup` has another. The kernel's default is a third."""
PEER_PORT = 4788
"""The UDP port on which hosts speak to each other of a failover."""


def stem(id: str) -> str:
    """As much of an id as fits after a prefix in a device's 15 characters. Nova and libvirt use the same 11."""
    return id[:11]


def wireguard_port(path: int) -> int:
    return WIREGUARD_PORTS[path % 2]
