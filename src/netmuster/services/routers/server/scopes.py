"""A router's port on a network in an address scope is shut on a host that would forward as if there were no scopes."""

from netmuster.extensions.server import Row, Transaction
from netmuster.services.routers.model import ADDRESS_SCOPES
from netmuster.services.routers.server.wiring import GATEWAY, INTERFACE


def on_port_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    is_rewired = after and not (before and all(before[key] == after[key] for key in ("work_id", "fixed_ips")))
    if after and is_rewired and (GATEWAY.includes(after) or INTERFACE.includes(after)):
        _review(tx, tx.get(tx.table("network"), after["network_id"]), [after])


def on_network_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    """A network gets a new revision when its subnets or their scopes change."""
    if before and after and (ports := GATEWAY.on(tx, after["id"]) + INTERFACE.on(tx, after["id"])):
        _review(tx, after, ports)


def _review(tx: Transaction, network: Row, ports: list[Row]) -> None:
    shown = dict(network)
    with tx.elevated():
        tx.registry.collections["network"].complete(tx, [shown])
    is_scoped = bool(shown["ipv4_address_scope"] or shown["ipv6_address_scope"])
    for port in ports:
        if (ADDRESS_SCOPES in port["required_extensions"]) != is_scoped:
            tx.require_extension(port["id"], ADDRESS_SCOPES, is_scoped)
