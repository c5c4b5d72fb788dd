"""A floating IP comes to a router only once the host of its last one has let go of it, or can be silenced."""

from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.server.networks import remnants
from netmuster.server.store.tables import floating_ips
from netmuster.services.routers.server.wiring import gateway_of


def on_floating_ip_change(tx: Transaction, before: Row | None, after: Row | None) -> None:
    if (before and before["router_id"]) == (after and after["router_id"]):
        return
    if before and before["router_id"] and not before["is_waiting"] and (gateway := gateway_of(tx, before["router_id"])):
        remnants.leave(tx, gateway, [before["floating_ip_address"]])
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
    address, is_waiting = floating["floating_ip_address"], False
    if floating["router_id"] and (gateway := gateway_of(tx, floating["router_id"])):
        found = remnants.on_segment(tx, remnants.segment_of(tx, gateway))
        if not (is_waiting := bool(remnants.in_the_way(found.of(address), gateway))):
            remnants.inherit_claims(tx, gateway, [address])
    tx.update(floating_ips, floating, {"is_waiting": is_waiting})
