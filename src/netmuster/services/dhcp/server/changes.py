"""Keeps a network's DHCP in step with its subnets and ports."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from netmuster.extensions.server import Row, Transaction
from netmuster.services.dhcp.server.replicas import REPLICA, keeping_room


@contextmanager
def around_subnet(tx: Transaction, subnet: Row | None, given: Row | None) -> Iterator[None]:
    it = subnet or given or {}
    with keeping_room(tx, it["network_id"], cidr=it["cidr"]):
        yield
        _settle(tx, it["network_id"])


@contextmanager
def around_port(tx: Transaction, port: Row | None, given: Row | None) -> Iterator[None]:
    if port and REPLICA.includes(port):
        with keeping_room(tx, port["network_id"]):
            yield
            _settle(tx, port["network_id"])
        return
    yield
    # A replica may have been waiting for the address of one that is deleted.
    if port and given is None and any(each["status"] == "ERROR" for each in REPLICA.of(tx, port["network_id"])):
        _settle(tx, port["network_id"])


def on_remnant_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    """A replica may have been waiting for an address that a host has now let go of."""
    if before and after is None:
        tx.when_gone(before, partial(_fill_gaps, tx, before["segment"]))


def _fill_gaps(tx: Transaction, segment: str) -> None:
    for network in tx.find(tx.table("network"), segment=segment):
        served = len(tx.find(tx.table("subnet"), network_id=network["id"], enable_dhcp=True))
        if any(len(port["fixed_ips"]) < served for port in REPLICA.of(tx, network["id"])):
            _settle(tx, network["id"])


def _settle(tx: Transaction, network_id: str) -> None:
    tx.registry.scheduler.settle(tx, "network", network_id)
