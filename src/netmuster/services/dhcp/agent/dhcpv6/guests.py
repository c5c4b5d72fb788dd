"""The file by which the agent tells the server of a network's guests: a line of JSON for all, then one for each MAC."""

import json

FILE = "dhcpv6-guests"

Setting = tuple[int, bool | None, bytes | None]  # A code, whom it is for as in `OptionKey`, and its bytes or none.


class Guest:
    def __init__(self, pools: list[list[bytes]], settings: list[Setting]) -> None:
        self.pools = pools  # Its addresses on each subnet where DHCPv6 gives them out.
        self.settings = settings  # Of two for one option, the later holds.

    def has(self, address: bytes) -> bool:
        return any(address in pool for pool in self.pools)

    def options(self, is_ipxe: bool) -> dict[int, bytes]:
        chosen = {code: body for code, for_ipxe, body in self.settings if for_ipxe in (None, is_ipxe)}
        return {code: body for code, body in chosen.items() if body is not None}


class Guests:
    """A guest's line is decoded only when it asks."""

    def __init__(self, text: str) -> None:
        first, *lines = text.splitlines()
        common = json.loads(first)
        self.server_id = bytes.fromhex(common["server_id"])
        self.seconds: int = common["seconds"]
        self._settings = _decoded(common["settings"])
        self._lines = dict(line.split(" ", 1) for line in lines)

    def __contains__(self, mac: str) -> bool:
        return mac in self._lines

    def __getitem__(self, mac: str) -> Guest:
        pools, defaults, own = json.loads(self._lines[mac])
        settings = [*_decoded(defaults), *self._settings, *_decoded(own)]
        return Guest([[bytes.fromhex(address) for address in pool] for pool in pools], settings)


def first_line(server_id: bytes, seconds: int, settings: list[Setting]) -> str:
    return json.dumps({"server_id": server_id, "seconds": seconds, "settings": settings}, default=bytes.hex) + "\n"


def guest_line(mac: str, pools: list[list[bytes]], defaults: list[Setting], own: list[Setting]) -> str:
    """The first line's settings override `defaults`, and `own` override both."""
    return f"{mac} {json.dumps([pools, defaults, own], default=bytes.hex)}\n"


def _decoded(settings: list[tuple[int, bool | None, str | None]]) -> list[Setting]:
    return [(code, for_ipxe, None if body is None else bytes.fromhex(body)) for code, for_ipxe, body in settings]
