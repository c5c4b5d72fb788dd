"""Which addresses of a subnet are taken. It is kept for a transaction, so that a bulk request reads each only once."""

from collections.abc import Collection, Iterator
from ipaddress import ip_address, ip_network
from itertools import chain

from sqlalchemy import bindparam, func, select

from netmuster.extensions.server import statements
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.server.networks import machine_addresses, remnants
from netmuster.server.networks.segments import PHYSICAL_NETWORK
from netmuster.server.networks.subnet_rules import pool_ranges, spell
from netmuster.server.store.tables import ip_allocations, networks

_IN_SUBNET = ip_allocations.c.subnet_id == bindparam("subnet")
_COUNT = select(func.count()).where(_IN_SUBNET, ip_allocations.c.ip_address != bindparam("gateway"))
_HOLDERS = select(ip_allocations.c.ip_address, ip_allocations.c.port_id).where(_IN_SUBNET)
_RELEASE = ip_allocations.delete().where(_IN_SUBNET, ip_allocations.c.ip_address == bindparam("address"))
_RECORD = ip_allocations.insert()
_FEW = 16  # Lookups, before it is cheaper to read them all.


class Occupancy:
    def __init__(self, subnet: Row, network: Row) -> None:
        self._subnet = subnet
        self._segment = network["segment"]
        self._is_physical = network[PHYSICAL_NETWORK] is not None
        self._pools = pool_ranges(subnet)
        self._holders: dict[str, str] | None = None
        self._lookups = 0
        self._untried: Iterator[str] | None = None
        self._next: str | None = None

    @staticmethod
    def of(tx: Transaction, subnet: Row) -> "Occupancy":
        known = tx.memo(_by_subnet)
        found = known.get(subnet["id"])
        if found is None or found._subnet["revision_number"] != subnet["revision_number"]:
            found = known[subnet["id"]] = Occupancy(subnet, tx.get(networks, subnet["network_id"]))
        return found

    def holder(self, tx: Transaction, address: str) -> str | None:
        """The id of the port that has it."""
        if self._holders is None and self._lookups < _FEW:
            self._lookups += 1
            found = tx.first(ip_allocations, subnet_id=self._subnet["id"], ip_address=address)
            return found["port_id"] if found else None
        if self._holders is None:
            self._holders = {row["ip_address"]: row["port_id"] for row in tx.rows(_HOLDERS, subnet=self._subnet["id"])}
        return self._holders.get(address)

    def is_a_machine_s(self, tx: Transaction, address: str) -> bool:
        return self._is_physical and machine_addresses.is_ours(tx, address)

    def remnants_of(self, tx: Transaction, address: str) -> list[Row]:
        return remnants.on_segment(tx, self._segment).of(address)

    def untouched(self, tx: Transaction, chosen: Collection[str]) -> str | None:
        """A free address that no host answers for. Each search goes on from where the last one stopped."""
        if self._untried is None:
            self._untried = self._candidates(tx)
            self._next = next(self._untried, None)
        while self._next and (
            self._next in chosen or self.remnants_of(tx, self._next) or self._is_used(tx, self._next)
        ):
            self._next = next(self._untried, None)
        return self._next

    def given_up(self, tx: Transaction, chosen: Collection[str]) -> Iterator[str]:
        """The free addresses that a host may still answer for."""
        version = self._subnet["ip_version"]
        for address in (each for it in remnants.on_segment(tx, self._segment).all for each in it["addresses"]):
            parsed = ip_address(address)
            is_in_pool = parsed.version == version and any(int(parsed) in pool for pool in self._pools)
            if is_in_pool and address not in chosen and not self._is_used(tx, address):
                yield address

    def set_holder(self, address: str, port_id: str | None) -> None:
        if port_id is None:
            self._untried = None
        if self._holders is not None and port_id:
            self._holders[address] = port_id
        elif self._holders is not None:
            self._holders.pop(address, None)

    def _is_used(self, tx: Transaction, address: str) -> bool:
        return self.holder(tx, address) is not None or self.is_a_machine_s(tx, address)

    def _candidates(self, tx: Transaction) -> Iterator[str]:
        # While a subnet only fills, the next address is as far in as there are allocations, and no list need be read.
        (count,) = tx.values(_COUNT, subnet=self._subnet["id"], gateway=self._subnet["gateway_ip"] or "")
        cidr, guess = ip_network(self._subnet["cidr"]), self._pools[0][count : count + 1] if self._pools else ()
        return (spell(cidr, number) for number in chain(guess, *self._pools))


def _by_subnet(tx: Transaction) -> dict[str, Occupancy]:
    return {}


def record_allocations(tx: Transaction, before: Row | None, after: Row | None) -> None:
    """Watches ports."""
    if before and after and before["fixed_ips"] == after["fixed_ips"]:
        return
    had, has = (
        {(it["subnet_id"], it["ip_address"]) for it in port["fixed_ips"]} if port else set() for port in (before, after)
    )
    for subnet_id, address in had - has:
        statements.run(tx.connection, _RELEASE, {"subnet": subnet_id, "address": address})
    if after and (new := [{"subnet_id": id, "ip_address": it, "port_id": after["id"]} for id, it in has - had]):
        statements.run_for_each(tx.connection, _RECORD, new)
    for subnet_id, address in had ^ has:
        if occupancy := tx.memo(_by_subnet).get(subnet_id):
            occupancy.set_holder(address, after["id"] if after and (subnet_id, address) in has else None)
