"""A floating IP comes to a router only once the host of its last one has let go of it, or can be silenced."""

from netmuster.extensions.server import Row, Transaction
from netmuster.services.routers.server.tables import floating_ips
from netmuster.services.routers.server.wiring import gateway_of


def on_floating_ip_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if (before and before["router_id"]) == (after and after["router_id"]):
        return
    if before and before["router_id"] and not before["is_waiting"] and (gateway := gateway_of(tx, before["router_id"])):
        tx.registry.service_ports.give_up(tx, gateway, before["floating_ip_address"])
    if after:
        _review(tx, after)


def on_remnant_change(tx: Transaction, before: Row | None, after: Row | None) -> None:

    def review_waiting() -> None:
        for address in (before or {}).get("addresses", ()):
            for floating in tx.find(floating_ips, floating_ip_address=address, is_waiting=True):
                _review(tx, floating)

    if before and after is None:
        tx.when_gone(before, review_waiting)
    else:
        review_waiting()


def _review(tx: Transaction, floating: Row) -> None:
    gateway = gateway_of(tx, floating["router_id"]) if floating["router_id"] else None
    is_waiting = bool(gateway and not tx.registry.service_ports.take_over(tx, gateway, floating["floating_ip_address"]))
    tx.update(floating_ips, floating, {"is_waiting": is_waiting})
