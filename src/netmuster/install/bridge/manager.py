"""What a move needs of the program that manages the machine's network."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from netmuster.model.errors import NetmusterError


class Refused(NetmusterError):
    def __init__(self, reason: str, remedy: str = "Make the bridge yourself, with STP off.") -> None:
        super().__init__(f"{reason} Nothing was changed. {remedy}")


@dataclass(frozen=True)
class Bridging:
    nic: str
    bridge: str
    mac: str
    mtu: int


class Manager(Protocol):
    def files(self) -> dict[Path, str]:
        """The new texts, in the order in which to write them. It changes nothing, and may refuse."""

    def leave_nic(self) -> None:
        """Before they are written."""

    def enter_bridge(self) -> None:
        """After."""

    def leave_bridge(self) -> None:
        """Before the old files are put back."""

    def enter_nic(self) -> None:
        """After."""
