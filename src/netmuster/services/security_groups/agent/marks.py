"""Three bits of a packet's mark, by which our tables tell each other of it. They are cleared before it leaves."""

REPLY = 0x20  # It answers a connection that was let through.
RELATED = 0x40  # It is an ICMP error about one.
JUDGED = 0x80  # The table of groups is loaded, and has passed it.

CLEAR = f"meta mark set meta mark & {0xFFFFFFFF ^ REPLY ^ RELATED ^ JUDGED:#x}"


def has(bit: int) -> str:
    return f"meta mark & {bit:#x} != 0"


def setting(bit: int) -> str:
    return f"meta mark set meta mark | {bit:#x}"
