"""How a row says which hosts need what.

A row publishes items into topics, and has topics include others. A member host follows its own topic and every topic
that can be reached from there; its wanted state is the items in them. Includes must not form a cycle, and
each item is published by one row into one topic.
"""

from dataclasses import dataclass

from netmuster.model.link import Key
from netmuster.model.wanted import Value


@dataclass(frozen=True, slots=True)
class Item:
    """A value for the hosts that follow `topic`, and that consume its type."""

    topic: str
    value: Value


@dataclass(frozen=True, slots=True)
class Include:
    """Whoever follows `source` also follows `target`."""

    source: str
    target: str


def host_topic(host_id: str) -> str:
    """Followed by that host, for as long as it is a member."""
    return f"host/{host_id}"


def port_topic(port_id: str) -> str:
    """Followed by the host that the port is on."""
    return f"port/{port_id}"


def network_topic(network_id: str) -> str:
    """Followed by the hosts that have a port on the network."""
    return f"network/{network_id}"


def work_topic(resource_id: str) -> str:
    """Followed by the hosts that a network's DHCP, a router or a pool is scheduled to."""
    return f"work/{resource_id}"


def root_topic(host_id: str) -> str:
    """Followed by a host for as long as it is linked."""
    return f"root/{host_id}"


def member_topic(host_id: str) -> str:
    return f"member/{host_id}"


@dataclass(frozen=True, slots=True)
class Encoded:
    """An item whose type the server need not know."""

    topic: str
    key: Key
    value: bytes


Fact = Item | Encoded | Include
