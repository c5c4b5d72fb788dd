"""An add-on that stops a guest's or a router's TCP port, with drivers that do so in different ways.

A port that is named "barred" requires it. Everything that it does outside nftables is a file in /run.
"""

from pathlib import Path
from typing import ClassVar

from netmuster.extensions import (
    Driver,
    Drivers,
    HostBuilder,
    L2AgentExtension,
    L3AgentExtension,
    Section,
    Tracked,
    consumes,
)
from netmuster.extensions.server import Item, Publisher, ServicePlugin, port_topic

ENTRY_POINTS = """
[netmuster.service_plugins]
barriers = tests.support.barriers:plugin
[netmuster.agent.l2.extensions]
barriers = tests.support.barriers:OnGuests
[netmuster.agent.l3.extensions]
barriers = tests.support.barriers:OnRouters
[netmuster.agent.builders]
lamp = tests.support.barriers:Lamp
[barriers.drivers]
nft = tests.support.barriers:Nft
nothing = tests.support.barriers:Nothing
"""
PORT = 2525
_CHAIN = f"chain bar {{ type filter hook forward priority 0; tcp dport {PORT} drop; }}"


class Barrier(Tracked, frozen=True):
    kind = "barrier"


def plugin(settings):
    def on_port_change(tx, before, after):
        if before and after and before["name"] != after["name"] == "barred":
            tx.require_extension(after["id"], "barriers")

    def publish(tx, port):
        return [Item(port_topic(port["id"]), Barrier(port["id"], 1))] if port["name"] == "barred" else []

    return ServicePlugin(
        "barriers", watchers=[("ports", on_port_change)], publishers=[Publisher("barrier", "ports", publish)]
    )


class Nothing(Driver):
    def bar(self, *router_id):
        pass


class Nft(Nothing):
    def bar(self, *router_id):
        self.api.keep_rules(*router_id, _CHAIN)

    def clean_up(self):
        """Leaves word of which links were up, and of the routers that it could reach."""
        is_l3 = hasattr(self.api, "get_routers")
        inside = "".join(self.api.run(it.id, "ip", "-brief", "link") for it in self.api.get_routers()) if is_l3 else ""
        Path(f"/run/cleaned-{'l3' if is_l3 else 'l2'}").write_text(inside or self.api.run("ip", "-brief", "link"))


class Choice(Section):
    driver: str = "nft"


class _Barring:
    sections: ClassVar = {"barriers": Choice}
    drivers = Drivers("barriers.drivers", Nothing, "barriers")


class OnGuests(_Barring, L2AgentExtension):
    def handle_port(self, context, data):
        self.driver.bar()


class OnRouters(_Barring, L3AgentExtension):
    def add_router(self, context, data):
        self.driver.bar(data["id"])

    @consumes(Barrier)
    def handle_barrier(self, context, id, barrier):
        if Path("/run/misbehave").exists():
            raise OSError("out of order")


class Lamp(HostBuilder):
    noun = "lamp"

    def plan(self, wanted):
        return {"lamp": None}

    def found(self):
        return ["lamp"] if Path("/run/lamp").exists() else []

    def ensure(self, id, spec):
        Path("/run/lamp").touch()
        self.machine.keep_table("inet lamp", "")

    def remove(self, ids):
        Path("/run/lamp").unlink()
