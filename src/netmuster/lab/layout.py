"""The lab's folder: what was built, and where each machine keeps its files."""

from ipaddress import IPv4Address
from pathlib import Path
from typing import Self

import msgspec

from netmuster.lab.machines import Machine
from netmuster.model.errors import NetmusterError
from netmuster.model.files import write_private

SERVER, OUTSIDE, DATABASE = "server", "outside", "database"
MOST_SERVERS = 8
PUBLIC = "public"
OUTSIDE_ADDRESS = "198.18.0.1/16"
SERVER_PORT = 9696
_UNDERLAY = IPv4Address("198.19.0.0")  # Like 198.18.0.0/16, set aside for tests.


def underlay_address(name: str) -> str:
    if name.startswith(SERVER):
        return str(_UNDERLAY + int(name.removeprefix(SERVER) or 1))
    return str(_UNDERLAY + (MOST_SERVERS + 1 if name == DATABASE else 10 + int(name.removeprefix("host"))))


class Layout(msgspec.Struct):
    folder: str
    python: str
    api_ports: dict[str, int]  # On the real loopback, for each server.
    switch: Machine
    config_files: dict[str, list[str]]  # For each server and for each host.
    machines: dict[str, Machine] = {}
    guests: dict[str, str] = {}  # The host of each.
    cuts: dict[str, list[str]] = {}

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            return msgspec.json.decode((folder / "lab.json").read_bytes(), type=cls)
        except (OSError, msgspec.DecodeError):
            raise NetmusterError(
                f"There is no lab in {folder}. Start one with `netmuster lab up --dir {folder}`."
            ) from None

    def save(self) -> None:
        write_private(self.path("lab.json"), msgspec.json.encode(self))

    def path(self, *parts: str) -> Path:
        return Path(self.folder, *parts)

    @property
    def hosts(self) -> list[str]:
        return [name for name in self.config_files if name not in self.api_ports]
