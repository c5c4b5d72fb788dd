"""The part of an extension that an operator may swap for another."""

from dataclasses import dataclass
from typing import Any

from netmuster.extensions.loading import Loader


class Driver:
    """The base of an extension's drivers, which are built with no arguments."""

    api: Any
    """The extension's own, so a driver's `keep_rules` writes the extension's table."""

    def initialize(self, api: Any) -> None:
        """Called before the extension's own `initialize`."""

    def clean_up(self) -> None:
        """Undo all that it has done, in this run or an earlier one, but for the nftables table.

        It is called when another driver is chosen, when the extension is unloaded, and by `netmuster agent cleanup`.
        """


@dataclass(frozen=True, slots=True)
class Drivers:
    """Where an extension's drivers are found, and which setting chooses among them."""

    group: str
    """Their entry-point group."""
    base: type[Driver]
    """What each must be a subclass of."""
    section: str
    """One of the extension's `sections`, whose key `driver` holds the name."""

    def load(self, name: str, origin: str) -> Driver:
        return Loader[Driver](self.group, [name], self.base, origin).loaded[name]
