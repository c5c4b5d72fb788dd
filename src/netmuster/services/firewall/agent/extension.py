"""Keeps one nftables table in each router that has guarded ports."""

from netmuster.extensions import Connection, Context, Data, L3AgentExtension, RouterInfo, consumes
from netmuster.services.firewall.agent.ruleset import render
from netmuster.services.firewall.model import EXTENSION, FirewallIds, PortFirewall


class FirewallExtension(L3AgentExtension):
    """It keeps no state: each call writes all of a router's rules, so the order of events cannot matter."""

    def initialize(self, connection: Connection, driver_type: str) -> None:
        self._connection = connection

    def add_router(self, context: Context, data: Data) -> None:
        self._enforce(self.api.get_router_info(data["id"]))

    def update_router(self, context: Context, data: Data) -> None:
        self._enforce(self.api.get_router_info(data["id"]))

    @consumes(PortFirewall)
    def handle_firewall(self, context: Context, port_id: str, firewall: PortFirewall | None) -> None:
        self._enforce(self.api.get_router_hosting_port(port_id))

    @consumes(FirewallIds)
    def handle_ids(self, context: Context, port_id: str, ids: FirewallIds | None) -> None:
        self._enforce(self.api.get_router_hosting_port(port_id))

    def _enforce(self, router: RouterInfo | None) -> None:
        if router is None:
            return
        known = self._connection.values(PortFirewall)
        # A port that needs rules and was sent none, as with no message_queue driver, passes nothing.
        guarded = {
            port["device"]: known.get(port["id"]) or PortFirewall(port["id"], 0, (), ())
            for port in router.internal_ports
            if port["id"] in known or EXTENSION in port["required_extensions"]
        }
        ids = self._connection.values(FirewallIds)
        self.api.keep_rules(router.id, render(guarded, _routes(router.data), ids) if guarded else None)


def _routes(router: Data) -> object:
    """All that decides which port a packet leaves by."""
    ports = filter(None, [*router["_interfaces"], router["gw_port"]])
    return router["routes"], [(port["device"], port["subnets"]) for port in ports]
