"""From what a user typed to the two ends of a trace."""

from dataclasses import dataclass
from ipaddress import ip_address

from netmuster.extensions.server import BadRequest, Conflict, NotFound, Row, Transaction, is_in
from netmuster.services.trace.server import holders
from netmuster.services.trace.server.sight import Sight

_MOST_NAMED = 5


@dataclass(frozen=True, slots=True)
class End:
    port: Row | None  # None for an address that is none of the caller's ports'.
    address: str
    is_address: bool  # It was given so, and not by its port.


@dataclass(frozen=True, slots=True)
class _Given:
    text: str
    ports: list[Row]
    address: str | None  # If it was given as one.

    def addresses(self, port: Row | None) -> list[str]:
        return [self.address] if self.address else holders.addresses_of(port) if port else []


class Ends:
    def __init__(self, tx: Transaction, sight: Sight, project_id: str) -> None:
        self._tx, self._sight, self._ports = tx, sight, tx.table("port")
        # Gateways and floating IPs have ports of no project.
        self._may_be_own = [] if sight.is_admin else [self._ports.c.project_id.in_([project_id, ""])]

    def find(self, source: str, destination: str) -> tuple[End, End]:
        one, other = self._given(source), self._given(destination)
        if not (one.ports or other.ports):
            raise NotFound("PortNotFound", f"No port{self._of_yours} has the address {source} or {destination}.")
        first = self._choose(one, other.ports if len(other.ports) == 1 else [], must=True)
        last = self._choose(other, [first] if first else [], must=first is None or other.address is None)
        if first and last and other.address and self._is_squatting(last, other.address, first):
            last = None
        if first and last and first["id"] == last["id"]:
            raise BadRequest(f"{source} and {destination} are the same port, so no packet leaves it.")
        pairs = [(a, b) for a in one.addresses(first) for b in other.addresses(last) if (":" in a) == (":" in b)]
        if not pairs:
            raise BadRequest(f"{source} and {destination} have no addresses of the same IP version.")
        ours, theirs = min(pairs, key=lambda pair: (not self._are_neighbours(first, *pair), ":" in pair[0]))
        return End(first, ours, bool(one.address)), End(last, theirs, bool(other.address))

    def holder(self, address: str, near: Row) -> Row | None:
        """The caller's port that somebody at `near` most likely means by an address."""
        return self._choose(_Given(address, self._holders(address), address), [near], must=False)

    def _is_squatting(self, port: Row, address: str, near: Row) -> bool:
        """Any project can give a port of its own the address of a server on the internet."""
        return port["project_id"] not in ("", near["project_id"]) and ip_address(address).is_global

    @property
    def _of_yours(self) -> str:
        return "" if self._sight.is_admin else " of yours"

    def _given(self, text: str) -> _Given:
        if address := _as_address(text):
            return _Given(text, self._holders(address), address)
        for condition in (self._ports.c.id == text.lower(), self._ports.c.name == text):
            found = self._tx.rows(self._ports.select().where(condition, *self._may_be_own).limit(100))
            if own := list(filter(self._sight.owns, found)):
                return _Given(text, own, None)
        raise NotFound("PortNotFound", f"No port{self._of_yours} has the name or id '{text}', and it is no IP address.")

    def _holders(self, address: str) -> list[Row]:
        fixed = list(filter(self._sight.owns, holders.with_fixed_ip(self._tx, address, *self._may_be_own)))
        if fixed and not all(map(holders.only_reserves, fixed)):
            return fixed
        on_its_networks = [self._ports.c.network_id.in_([each["network_id"] for each in fixed])] if fixed else []
        sharing = filter(self._sight.owns, holders.with_pair(self._tx, address, *self._may_be_own, *on_its_networks))
        return list({each["network_id"]: each for each in reversed(list(sharing))}.values()) or fixed

    def _choose(self, given: _Given, others: list[Row], must: bool) -> Row | None:
        """Networks may overlap and projects may use the same names, so the other end decides where it can."""
        ports = given.ports
        for key in ("network_id", "project_id") if given.address else ("project_id",):
            if len(ports) > 1 and others:
                ports = self._like(given, key, others[0][key]) or ports
        if len(ports) > 1 and must:
            ids = ", ".join(each["id"] for each in ports[:_MOST_NAMED]) + ", ..." * (len(ports) > _MOST_NAMED)
            what = "have the address" if given.address else "are named"
            raise Conflict("AmbiguousPort", f"Several ports {what} '{given.text}'. Give an id: {ids}.")
        return ports[0] if len(ports) == 1 else None

    def _like(self, given: _Given, key: str, value: str) -> list[Row]:
        """Asked anew, since `given` has only the first of thousands."""
        conditions = self._ports.c[key] == value, *self._may_be_own
        if given.address:
            found = holders.with_fixed_ip(self._tx, given.address, *conditions)
        else:
            found = self._tx.rows(self._ports.select().where(self._ports.c.name == given.text, *conditions).limit(100))
        return list(filter(self._sight.owns, found))

    def _are_neighbours(self, port: Row | None, source: str, destination: str) -> bool:
        own = (it["subnet_id"] for it in (port["fixed_ips"] if port else ()) if it["ip_address"] == source)
        return any(is_in(destination, self._tx.load("subnet", id)["cidr"]) for id in own)


def _as_address(text: str) -> str | None:
    try:
        address = ip_address(text)
    except ValueError:
        return None
    if address.is_multicast or address.is_unspecified or address.is_loopback or address.is_link_local or "%" in text:
        raise BadRequest(f"{text} cannot be traced: it is multicast, unspecified, loopback or link-local.")
    if address.is_reserved and (address.version == 4 or getattr(address, "ipv4_mapped", None)):
        raise BadRequest(f"{text} cannot be traced: it is reserved.")
    return str(address)
