"""Keeps nftables tables loaded, and notices when anyone changes the ruleset."""

import json
import socket
import struct
import threading
from collections.abc import Mapping

from netmuster.agent.linux.programs import run

_MARK = "made-by-netmuster"  # An empty chain, since `nft --json` does not show a table's comment.
_NETLINK_NETFILTER = 12
_GET_GENERATION = struct.pack("=IHHIIBBH", 20, 10 << 8 | 16, 1, 0, 0, 0, 0, 0)


class Tables:
    """Those of one network namespace, which the calling thread must be in. Two of these would undo each other."""

    def __init__(self, kept: Mapping[str, str] | None = None, generation: int | None = None) -> None:
        self.kept = dict(kept or {})
        self.generation = generation  # Of the ruleset, when it last was as kept.
        self._gone: dict[str, None] = {}
        self._lock = threading.Lock()

    def keep(self, tables: Mapping[str, str | None]) -> None:
        """Replace tables, given as {"FAMILY NAME": body}, in one transaction. It also restores the others."""
        with self._lock:
            known: dict[str, str | None] = {**self._gone, **self.kept}
            changed = {name: body for name, body in tables.items() if name not in known or body != known[name]}
            if self.generation != (generation := _generation()):
                changed = self.kept | changed
            if changed:
                # Declared first, so that the deletion cannot fail.
                script = "".join(
                    f"table {name}\ndelete table {name}\n{_definition(name, body)}" for name, body in changed.items()
                )
                run("nft", "--file", "-", input=script)
                self.generation = generation + 1
                self._gone |= {name: None for name, body in changed.items() if body is None}
                self.kept = {name: body for name, body in (self.kept | changed).items() if body is not None}

    def are_intact(self) -> bool:
        with self._lock:
            return not self.kept or self.generation == _generation()


def listed_tables() -> dict[str, bool]:
    """By "FAMILY NAME", whether each table bears the mark of one that `Tables` made."""
    tables = {f"{it['family']} {it['name']}": False for it in _listed("table")}
    return tables | {f"{it['family']} {it['table']}": True for it in _listed("chain") if it["name"] == _MARK}


def _listed(kind: str) -> list[dict[str, str]]:
    return [it[kind] for it in json.loads(run("nft", "--json", "list", f"{kind}s"))["nftables"] if kind in it]


def _definition(name: str, body: str | None) -> str:
    return "" if body is None else f"table {name} {{\n{body}\n}}\nadd chain {name} {_MARK}\n"


def _generation() -> int:
    """The kernel's count of changes to the ruleset. `nft` cannot print it, and listing rules costs a process."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_NETFILTER) as kernel:
        kernel.send(_GET_GENERATION)
        return int.from_bytes(kernel.recv(4096)[24:28])
