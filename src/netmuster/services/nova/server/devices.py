"""Tells Nova what kind of device to make for a port."""

from netmuster.extensions.server import ExtraFields, Row, Transaction, is_service_port


def is_novas(port: Row) -> bool:
    return port["device_owner"].startswith("compute:") and not is_service_port(port)


class Taps(ExtraFields):
    """Nova makes the tap, and the agent finds it by its name."""

    resource = "port"
    attributes = ()

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        for port in (row for row in rows if row["host_id"] and is_novas(row)):
            port["binding:vif_type"] = "tap"
            # For the host's end. It is high, since a bridge with no MAC of its own takes the lowest of its ports'.
            port["binding:vif_details"]["mac_address"] = f"fe{port['mac_address'][2:]}"
