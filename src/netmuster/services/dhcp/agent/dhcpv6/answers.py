"""The answer to each of a guest's messages. No I/O."""

from netmuster.services.dhcp.agent.dhcpv6 import wire
from netmuster.services.dhcp.agent.dhcpv6.guests import Guest, Guests
from netmuster.services.dhcp.agent.dhcpv6.wire import Message

_LONGEST_DUID = 130
_AT_ONCE = wire.option(wire.PREFERENCE, b"\xff")  # The client need not wait for other servers.


class Users:
    """Which client last used each of one port's addresses, so that its stages of boot get different ones.

    It never stands between a client and an address, and so nothing is lost with it.
    """

    def __init__(self) -> None:
        self._clients: dict[bytes, bytes] = {}  # By address, with the one that was used longest ago first.

    def choose(self, free: list[bytes], client: bytes, named: list[bytes]) -> bytes:
        """What it names, or else what it had, or else one that nobody has, or else the one used longest ago."""
        ages = {address: n for n, address in enumerate(self._clients)}
        return min(free, key=lambda it: (it not in named, self._clients.get(it) != client, ages.get(it, -1)))

    def note(self, address: bytes, client: bytes) -> None:
        self.forget(address)
        self._clients[address] = client

    def forget(self, address: bytes) -> None:
        self._clients.pop(address, None)

    def keep_to(self, guest: Guest) -> None:
        self._clients = {address: client for address, client in self._clients.items() if guest.has(address)}


class Responder:
    def __init__(self, guests: Guests) -> None:
        self._guests = guests
        self._users: dict[str, Users] = {}  # By MAC.

    def follow(self, guests: Guests) -> None:
        self._guests = guests
        self._users = {mac: users for mac, users in self._users.items() if mac in guests}

    def answer(self, mac: str, data: bytes) -> bytes | None:
        """None for a stranger too: a physical network may have other clients, and another server."""
        if mac not in self._guests:
            return None
        try:
            message = Message(data)
        except wire.Malformed:
            return None
        guest, users = self._guests[mac], self._users.setdefault(mac, Users())
        if not self._is_for_us(message, guest):
            return None
        users.keep_to(guest)
        is_offer = message.type == wire.SOLICIT and wire.RAPID_COMMIT not in message.options
        head = bytes([wire.ADVERTISE if is_offer else wire.REPLY]) + message.transaction
        head += wire.option(wire.SERVER_ID, message.options.get(wire.SERVER_ID, self._guests.server_id))
        if wire.CLIENT_ID in message.options:
            head += wire.option(wire.CLIENT_ID, message.options[wire.CLIENT_ID])
        return head + self._body(message, guest, users, is_offer)

    def _is_for_us(self, message: Message, guest: Guest) -> bool:
        server = message.options.get(wire.SERVER_ID)
        if message.type == wire.INFORMATION_REQUEST:
            return server in (None, self._guests.server_id) and not (message.associations or message.delegations)
        if not 0 < len(message.options.get(wire.CLIENT_ID, b"")) <= _LONGEST_DUID:
            return False
        if message.type in (wire.SOLICIT, wire.REBIND, wire.CONFIRM):
            return server is None and (message.type == wire.SOLICIT or bool(message.addresses))
        if message.type in (wire.RENEW, wire.RELEASE, wire.DECLINE) and any(map(guest.has, message.addresses)):
            return server is not None  # The address is ours to answer for, whichever server gave it.
        is_to_one_server = message.type in (wire.REQUEST, wire.RENEW, wire.RELEASE, wire.DECLINE)
        return is_to_one_server and server == self._guests.server_id

    def _body(self, message: Message, guest: Guest, users: Users, is_offer: bool) -> bytes:
        if message.type == wire.CONFIRM:
            return wire.status(wire.SUCCESS if all(map(guest.has, message.addresses)) else wire.NOT_ON_LINK)
        if message.type in (wire.RELEASE, wire.DECLINE):
            for address in filter(guest.has, message.addresses):
                if message.type == wire.RELEASE:
                    users.forget(address)
                else:
                    users.note(address, b"")  # It is then the last to be offered.
            return wire.status(wire.SUCCESS)
        body = self._associations(message, guest, users, is_offer)
        if is_offer:
            body += _AT_ONCE if guest.pools else wire.status(wire.NO_ADDRESSES)
        elif message.type == wire.SOLICIT:
            body += wire.option(wire.RAPID_COMMIT)
        options = guest.options(message.is_from_ipxe)
        if message.type == wire.INFORMATION_REQUEST and self._guests.seconds != wire.FOR_EVER:
            options.setdefault(wire.REFRESH_TIME, max(self._guests.seconds, 600).to_bytes(4))  # Clients take no less.
        return body + b"".join(wire.option(code, it) for code, it in options.items() if message.asks_for(code))

    def _associations(self, message: Message, guest: Guest, users: Users, is_offer: bool) -> bytes:
        """Each IA_NA gets one address on each subnet."""
        seconds, body, given = self._guests.seconds, b"", set[bytes]()
        is_renewal = message.type in (wire.RENEW, wire.REBIND)
        for id, named in message.associations.items():
            client = message.options[wire.CLIENT_ID] + id
            free = ([address for address in pool if address not in given] for pool in guest.pools)
            # In a Solicit, what it names is only a wish, which must not take an address from another client.
            chosen = [users.choose(it, client, [] if message.type == wire.SOLICIT else named) for it in free if it]
            given.update(chosen)
            for address in () if is_offer else chosen:
                users.note(address, client)
            parts = [wire.address(address, seconds) for address in chosen]
            parts += (wire.address(address, 0) for address in named if is_renewal and address not in chosen)
            content = b"".join(parts) or wire.status(wire.NO_ADDRESSES)
            body += wire.association(wire.IA_NA, id, seconds if chosen else 0, content)
        refusals = (wire.association(wire.IA_PD, id, 0, wire.status(wire.NO_PREFIXES)) for id in message.delegations)
        return body + b"".join(refusals)
