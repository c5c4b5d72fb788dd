"""Ports."""

import secrets
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator
from sqlalchemy import ColumnElement, or_, select

from netmuster.extensions.server.access import Audience, Permissions
from netmuster.extensions.server.attributes import ADMIN, OWNER, REQUIRED, STANDARD, Attribute, fixed, writable
from netmuster.extensions.server.collection import Filter, Resource
from netmuster.extensions.server.publishing import Include, Item
from netmuster.extensions.server.service_ports import PortKind, is_service_port
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.extensions.server.values import FixedIps, IpAddress, MacAddress, Text, Uuid, spelled
from netmuster.model.errors import Conflict, InvalidInput, NotAllowed
from netmuster.model.link import Status
from netmuster.model.tenure import Stay
from netmuster.server.metering import timings
from netmuster.server.networks import allocation, inactive_bindings, port_security, remnants
from netmuster.server.networks.binding_routes import Profile
from netmuster.server.networks.port_binding import HOST_NAME, bound_to_name, tenure_of
from netmuster.server.networks.port_publishing import publish_port
from netmuster.server.networks.segments import check_takes_ports
from netmuster.server.store.tables import ip_allocations, networks, ports

IS_SERVICE_PORT = ports.c.work_id.is_not(None)

_MAC_PREFIX = "fa:16:3e"
# On a service port, these are the server's to set.
_SERVICE_KEYS = ("device_id", "device_owner", "mac_address", "fixed_ips", HOST_NAME)


def service_ports_of(kinds: Iterable[PortKind]) -> ColumnElement[bool]:
    return IS_SERVICE_PORT & ports.c.device_owner.in_([kind.device_owner for kind in kinds])


def _by_fixed_ips(terms: list[str]) -> ColumnElement[bool]:
    asked = defaultdict[str, list[str]](list)
    for term in terms:
        key, _, value = term.partition("=")
        if key not in ("ip_address", "ip_address_substr", "subnet_id"):
            raise InvalidInput(f"fixed_ips filters by ip_address=, ip_address_substr= or subnet_id=, not '{term}'.")
        asked[key].append(spelled(IpAddress, value) if key == "ip_address" else value.lower())
    conditions = (
        or_(*(ip_allocations.c.ip_address.contains(value, autoescape=True) for value in values[:100]))
        if key == "ip_address_substr"
        else ip_allocations.c[key].in_(values)
        for key, values in asked.items()
    )
    return ports.c.id.in_(select(ip_allocations.c.port_id).where(*conditions))


class Ports(Resource):
    name = "port"
    table = ports
    attributes = (
        *STANDARD,
        *port_security.ATTRIBUTES,
        writable("name", Text, ""),
        fixed("network_id", Uuid, REQUIRED),
        writable("admin_state_up", bool, True),
        Attribute("mac_address", MacAddress, create=OWNER, update=OWNER, ignore_case=True),
        writable("fixed_ips", FixedIps),
        writable("device_id", Text, "", recorded=True),
        writable("device_owner", Text, "", recorded=True),
        writable(
            HOST_NAME,
            Annotated[Text, BeforeValidator(lambda name: "" if name is None else name)],
            "",
            ADMIN,
            True,
            recorded=True,
        ),
        writable("binding:profile", Profile, {}, ADMIN, True),
        writable("binding:vnic_type", Literal["normal"], "normal"),
        Attribute("binding:vif_type", secret=True),
        Attribute("binding:vif_details", dict[str, Any], secret=True),
        Attribute("status"),
        Attribute("status_description", str | None, secret=True),
    )
    filters: ClassVar[dict[str, Filter]] = {"fixed_ips": _by_fixed_ips}
    permissions = Permissions(see=[Audience.OWNER.of("network")], delete=[Audience.OWNER.of("network")])
    service_operations = Resource.operations

    def needs_quota(self, values: Row) -> bool:
        """A router's or a VIP's port is a part of something that has a quota of its own."""
        return not values.get("work_id")

    def present(self, tx: Transaction, rows: list[Row]) -> None:
        for row in rows:
            row["binding:vif_type"] = "bridge" if row["host_id"] else "binding_failed" if row[HOST_NAME] else "unbound"
            is_filtered = row[port_security.ENABLED] and not is_service_port(row)
            row["binding:vif_details"] = {"port_filter": is_filtered, "connectivity": "l2"} if row["host_id"] else {}

    def create(self, tx: Transaction, values: Row) -> Row:
        network = tx.load("network", values["network_id"])
        if not tx.may("use", "network", network):
            raise NotAllowed(f"Network {network['id']} is not shared, so only its own project may add a port to it.")
        check_takes_ports(network["mtu"])
        port = {"id": str(uuid.uuid4()), "work_id": None} | values | {"fixed_ips": [], HOST_NAME: ""}
        _check_choices(tx, network, {}, values)
        port["mac_address"] = _claim_mac(tx, network, port, values.get("mac_address"))
        port["fixed_ips"] = allocation.assign(tx, port, values.get("fixed_ips"))
        port |= port_security.checked(tx, network, {key: port[key] for key in ("work_id", "mac_address")}, values)
        return tx.insert(ports, port | bound_to_name(tx, port, values[HOST_NAME]))

    def update(self, tx: Transaction, row: Row, changes: Row) -> None:
        changes = {key: value for key, value in changes.items() if value != row.get(key, value)}
        _check_choices(tx, network := tx.get(networks, row["network_id"]), row, changes)
        changes |= port_security.checked(tx, network, row | {"mac_address": (row | changes)["mac_address"]}, changes)
        if "mac_address" in changes:
            if row["host_id"]:
                raise Conflict("PortBound", f"Port {row['id']} is bound to a host. Unbind it to change its MAC.")
            _claim_mac(tx, network, row, changes["mac_address"])
            changes["fixed_ips"] = allocation.after_new_mac(tx, row, (row | changes)["fixed_ips"])
        if "fixed_ips" in changes:
            port = row | {"mac_address": changes.get("mac_address", row["mac_address"])}
            changes["fixed_ips"] = allocation.assign(tx, port, changes["fixed_ips"])
        for key in _SERVICE_KEYS if is_service_port(row) else ():
            is_open = key == "fixed_ips" and tx.registry.service_ports.kind_of(row).is_editable
            if changes.get(key, row[key]) != row[key] and not is_open:
                raise _in_service(row, f"its {key} cannot be changed here")
        tx.update(ports, row, changes | bound_to_name(tx, row, (row | changes)[HOST_NAME]))

    def delete(self, tx: Transaction, row: Row) -> None:
        if is_service_port(row) and not tx.registry.service_ports.kind_of(row).is_editable:
            raise _in_service(row, "it cannot be deleted here")
        tx.delete(ports, row)

    def publish(self, row: Row) -> Iterator[Item | Include]:
        return publish_port(row)

    def take_status(self, tx: Transaction, host_id: str, status: Status) -> None:
        port = tx.first(ports, id=status.id, epoch=status.epoch)
        if port and port["host_id"] == host_id:
            tx.note(ports, status.id, status=status.state, status_description=status.reason, failed_over_at=None)
            if port["failed_over_at"] and status.state == "ACTIVE":
                timings.FAILOVER.observe(tx.now - port["failed_over_at"])
        elif port and (binding := inactive_bindings.on_host(port, host_id)):
            inactive_bindings.take_status(tx, port, binding, status)
        elif port and tenure_of(port).standby == Stay(host_id, (status.data or {}).get("token", "")):
            failure = (status.reason or "It has failed.") if status.state == "ERROR" else None
            tx.note(ports, status.id, standby_ready=status.state == "ACTIVE", standby_failure=failure)
        if port and is_service_port(port) and ("ERROR" in (port["status"], status.state) or port["standby_failure"]):
            tx.registry.scheduler.review_failures(tx, port["work_id"])


def _in_service(port: Row, consequence: str) -> Conflict:
    owner = f"{port['device_owner']} {port['device_id']}"
    return Conflict("ServicePortInUse", f"Port {port['id']} belongs to {owner}, so {consequence}.")


def _check_choices(tx: Transaction, network: Row, port: Row, given: Row) -> None:
    """On another project's network a caller takes what is free, and cannot pose as its gateway or its services."""
    if tx.caller.owns(network):
        return
    held = {None, *(ip["ip_address"] for ip in port.get("fixed_ips", ()))}
    chooses_address = any(ip.get("ip_address") not in held for ip in given.get("fixed_ips", ()))
    if chooses_address or "mac_address" in given or given.get("device_owner", "").startswith("network:"):
        raise NotAllowed("Only the network's own project may choose an IP address, a MAC or a network: owner on it.")


def _claim_mac(tx: Transaction, network: Row, port: Row, asked: str | None) -> str:
    withheld = remnants.on_segment(tx, network["segment"])
    if asked:
        remnants.refuse_for(remnants.in_the_way(tx, withheld.of(asked), port), "MacAddressInUse", f"The MAC {asked}")
    while True:
        mac = asked or f"{_MAC_PREFIX}:{secrets.token_bytes(3).hex(':')}"
        if (asked or not withheld.of(mac)) and not tx.find(ports, mac_address=mac, network_id=network["id"]):
            return mac
        if asked:
            raise Conflict("MacAddressInUse", f"The MAC address {mac} is in use on network {network['id']}.")
