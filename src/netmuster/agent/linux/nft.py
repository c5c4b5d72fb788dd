"""Keeps nftables tables loaded, and notices when anyone changes the ruleset."""

import socket
import struct
from collections.abc import Iterable, Mapping

from netmuster.agent.linux.programs import run

_NETLINK_NETFILTER = 12
_GET_GENERATION = struct.pack("=IHHIIBBH", 20, 10 << 8 | 16, 1, 0, 0, 0, 0, 0)


class Tables:
    """All calls act on the calling thread's network namespace."""

    def __init__(self) -> None:
        self._loaded: Mapping[str, str] = {}
        self._generation: int | None = None

    def load(self, tables: Mapping[str, str]) -> None:
        """Replace tables in one transaction. They are given as {"FAMILY NAME": body}."""
        if tables == self._loaded and self.are_intact():
            return
        self._generation = None
        # Declared first, so that the deletion cannot fail.
        script = "".join(
            f"table {name}\ndelete table {name}\ntable {name} {{\n{body}\n}}\n" for name, body in tables.items()
        )
        expected = _generation() + 1
        run("nft", "--file", "-", input=script)
        self._loaded, self._generation = tables, expected

    def are_intact(self) -> bool:
        return self._generation == _generation()


def remove(names: Iterable[str]) -> None:
    run("nft", "--file", "-", input="".join(f"table {name}\ndelete table {name}\n" for name in names))


def _generation() -> int:
    """The kernel's count of changes to the ruleset. `nft` cannot print it, and listing rules costs a process."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_NETFILTER) as kernel:
        kernel.send(_GET_GENERATION)
        return int.from_bytes(kernel.recv(4096)[24:28])
