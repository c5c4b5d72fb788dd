"""One router as its host plans it, with only the floating IPs that concern a packet."""

from collections.abc import Iterator
from ipaddress import ip_address

from netmuster.extensions import Interface, Value
from netmuster.extensions.server import Packet, Row, Thing, Trace, Transaction, is_in, ports_of
from netmuster.services.dhcp.model import Lease
from netmuster.services.port_forwarding.model import ForwardedAddress
from netmuster.services.routers.agent.plan import plan_routers
from netmuster.services.routers.model import FloatingIp, Router
from netmuster.services.routers.server.tables import floating_ips, routers
from netmuster.services.routers.server.wiring import INTERFACE, gateway_of
from netmuster.services.subnet_pools.model import SubnetScope

_TYPES = Router, FloatingIp, ForwardedAddress, SubnetScope, Lease


class View:
    def __init__(self, trace: Trace, router_id: str, packet: Packet | None = None) -> None:
        self._trace, self._id = trace, router_id
        self._ports = {port["id"]: port for port in ports_of(trace.tx, router_id)}
        self.router = trace.thing("router", trace.tx.get(routers, router_id))
        wanted = trace.wanted(list(self._ports.values()), _TYPES, self._values(packet))
        self.plan = plan_routers(wanted)[router_id]

    def _values(self, packet: Packet | None) -> Iterator[Value]:
        trace = self._trace
        yield from trace.values(Router, self._id)
        for ip in (ip for port in self._ports.values() for ip in port["fixed_ips"]):
            yield from trace.values(SubnetScope, ip["subnet_id"])
        ends = {"floating_ip_address": packet.destination, "fixed_ip_address": packet.source} if packet else {}
        for key, address in ends.items():
            for floating in trace.tx.find(floating_ips, router_id=self._id, **{key: address}):
                yield from trace.values(FloatingIp, floating["id"])
                yield from trace.values(ForwardedAddress, floating["id"])

    def interface(self, port: Row) -> Interface:
        return next(each for each in self.plan.interfaces if each.attachment.port.id == port["id"])

    def port(self, interface: Interface) -> Row:
        return self._ports[interface.attachment.port.id]

    def floating(self, id: str) -> Thing:
        return floating_thing(self._trace, self._trace.tx.get(floating_ips, id))


def floating_thing(trace: Trace, row: Row) -> Thing:
    return trace.thing("floatingip", row, f"floating IP {row['floating_ip_address']}")


def router_of(tx: Transaction, subnet_id: str) -> str | None:
    """The id of the one that has the subnet's gateway address, and so gets what guests send to other subnets."""
    held = tx.find(tx.registry.allocations, subnet_id=subnet_id, ip_address=tx.load("subnet", subnet_id)["gateway_ip"])
    ports = (tx.get(tx.table("port"), each["port_id"]) for each in held)
    return next((port["work_id"] for port in ports if INTERFACE.includes(port)), None)


def gateway_to(trace: Trace, port: Row, address: str) -> Row | None:
    """The port by which packets from outside reach one of a port's addresses with no translation."""
    for router_id in filter(None, (router_of(trace.tx, ip["subnet_id"]) for ip in port["fixed_ips"])):
        if (gateway := gateway_of(trace.tx, router_id)) and gateway["host_id"]:
            shown = View(trace, router_id).plan.untranslated(ip_address(address).version)
            if is_in(address, *shown):
                return gateway
    return None
