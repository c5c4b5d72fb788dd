"""Two bits of a packet's mark, by which the tracking tells the groups' rules what it is."""

REPLY = 0x20  # It answers a connection that was let through.
RELATED = 0x40  # It is an ICMP error about one.

CLEAR = f"meta mark set meta mark & {0xFFFFFFFF ^ REPLY ^ RELATED:#x}"


def has(bit: int) -> str:
    return f"meta mark & {bit:#x} != 0"


def setting(bit: int) -> str:
    return f"meta mark set meta mark | {bit:#x}"
