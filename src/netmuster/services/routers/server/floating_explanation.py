"""What `explain` says of a floating IP."""

from netmuster.extensions.server import Row, Transaction
from netmuster.services.routers.server.tables import floating_ips, routers


def where_it_leads(tx: Transaction, holder: Row) -> str:
    floating = tx.get(floating_ips, holder["work_id"])
    text = f"The floating IP belongs to project {floating['project_id']}, and is {floating['status']}."
    if not floating["router_id"]:
        return f"{text} It leads to no port."
    router = tx.get(routers, floating["router_id"])
    by = f"Router {router['name'] or router['id']}"
    if floating["is_waiting"]:
        return f"{text} {by} will answer for it once the host of its last router has let go of it."
    if not floating["port_id"]:
        return f"{text} {by} forwards single ports of it."
    port = tx.get(tx.table("port"), floating["port_id"])
    return f"{text} {by} translates it to {floating['fixed_ip_address']}, of port {port['name'] or port['id']}."
