"""What a host is told of a router's or a pool's port on a network that is another project's."""

from netmuster.model.wanted import Value


class Confinement(Value, frozen=True):
    """The port with this id is one more guest of its network: it offers the others no service."""

    kind = "confinement"
    sources: tuple[str, ...] | None  # The addresses and ranges that it may send from. None: any.
