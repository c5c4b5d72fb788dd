"""Service ports: those that a plugin makes for something of its own, where other ports are guests'.

A service port's row has, in `work_id`, the id of what it serves. That is scheduled work, whose host the port goes to,
unless its kind says that it only holds an address. Only the server sets it, so unlike `device_id` it can be trusted.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Protocol

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import Conflict


class NoFreeAddress(Conflict):
    """A subnet has no address left for a port. Nothing has been changed, so a plugin may catch it and go on."""


def is_service_port(port: Row) -> bool:
    """Whether a plugin made it for something of its own. Any other port is a guest's, whatever its `device_owner`."""
    return bool(port["work_id"])


def ports_of(tx: Transaction, work_id: str) -> list[Row]:
    """The service ports, of any kind, that go wherever this work is scheduled."""
    return tx.find(tx.table("port"), work_id=work_id)


@dataclass(frozen=True, slots=True)
class PortKind:
    """A kind of service port, and how the core treats it. Ports whose plugin is off are treated as by default."""

    device_owner: str
    """Tells its ports from those of other kinds."""
    _: KW_ONLY
    purpose: str = "port"
    """What it is to its work, in words: `explain` calls it "the PURPOSE of" that."""
    explain: Callable[[Transaction, Row], str] | None = None
    """For a port that only holds an address. Gets the port, and tells an administrator what the address is used for."""
    holds_address_for: str | None = None
    """For a port that serves no work and is on no host: what it keeps its address for, in words.

    It cannot silence a host that had the address before, so it waits until that host has let go.
    """
    goes_with_network: bool = False
    """It is deleted with its network. Otherwise it keeps the network from being deleted."""
    leaves_subnet: bool = False
    """It gives up its address when a subnet is deleted. Otherwise it keeps the subnet from being deleted."""
    is_editable: bool = False
    """The API may delete it, and change its `fixed_ips`."""
    prefers_old_address: bool = False
    """It takes an address that was lately given up before one that is untouched, as guests may still know it."""
    takes_security_groups: bool = False
    """It may be put in groups, and starts in none. Its role enforces them: the bridge's filter is for guests."""

    def create(self, tx: Transaction, served_id: str, values: Row) -> Row:
        """Make a port, from a port's usual attributes, for the work or the holder with that id."""
        return tx.create("port", values | self._marks(served_id))

    def adopt(self, tx: Transaction, served_id: str, port: Row, **changes: object) -> Row:
        """Make an existing port serve that id: a guest's that is not in use, or one that served another."""
        return tx.update(tx.table("port"), port, self._marks(served_id) | changes)

    def of(self, tx: Transaction, served_id: str) -> list[Row]:
        """The ports of this kind that serve that id."""
        return tx.find(tx.table("port"), **self._marks(served_id))

    def on(self, tx: Transaction, network_id: str) -> list[Row]:
        """The ports of this kind on a network."""
        found = tx.find(tx.table("port"), network_id=network_id, device_owner=self.device_owner)
        return list(filter(is_service_port, found))

    def includes(self, port: Row) -> bool:
        """Whether the port is of this kind."""
        return is_service_port(port) and port["device_owner"] == self.device_owner

    def _marks(self, served_id: str) -> Row:
        return {"work_id": served_id, "device_owner": self.device_owner}


class ServicePorts(Protocol):
    """What the core does for plugins with hosts and addresses. It is `tx.registry.service_ports`."""

    @property
    def kinds(self) -> Collection[PortKind]:
        """Those of all loaded plugins."""

    def kind_of(self, port: Row) -> PortKind:
        """For a guest's port, or one of a kind that is not loaded, a kind with only the defaults."""

    def move(self, tx: Transaction, port: Row, host_id: str | None, **changes: object) -> Row:
        """Put a port on a host, or on none. The scheduler does this by itself for work that is `exclusive`."""

    def give_back(self, tx: Transaction, port: Row) -> Row:
        """Make a port that was adopted a guest's again, on no host and with no device."""

    def choose_addresses(self, tx: Transaction, port: Row, asked: Sequence[Row]) -> list[Row]:
        """The `fixed_ips` for a request in the API's form, or its refusal. Store them before choosing any more."""

    def check_room(self, tx: Transaction, subnet: Row) -> None:
        """Raise `NoFreeAddress` unless a new service port could have an address on the subnet."""

    def take_over(self, tx: Transaction, port: Row, address: str) -> bool:
        """Have a port answer for an address that is not among its `fixed_ips`, and silence any host that did before.

        False while such a host can be neither silenced nor heard from. Try again when its row of `remnants` changes.
        """

    def give_up(self, tx: Transaction, port: Row, address: str) -> None:
        """The port no longer answers for an address that it took over. It is withheld until its host confirms that."""
