"""A builder of the host's, as an add-on would write it: a device for each network, and additions to its DHCP."""

import json

from netmuster.extensions import HostBuilder, Network, StaticRoute
from netmuster.services.dhcp.model import DhcpAddition, DhcpOption

ENTRY_POINTS = "[netmuster.agent.builders]\nbeacons = tests.support.beacons:Beacons\n"
ODD_TEXT = 'a" ,tag:x #\\n $(id) dhcp-script=/bin/sh'


class Beacons(HostBuilder):
    noun = "beacon"

    def plan(self, wanted):
        return {id[:8]: network for id, network in wanted.all(Network).items()}

    def found(self):
        names = (device["ifname"] for device in json.loads(self.machine.run("ip", "-json", "link")))
        return [name.removeprefix("beacon") for name in names if name.startswith("beacon")]

    def ensure(self, id, spec):
        if not self.is_intact(id, spec):
            self.machine.run("ip", "link", "add", "name", f"beacon{id}", "type", "bridge")

    def is_intact(self, id, spec):
        return id in self.found()

    def remove(self, ids):
        for id in ids:
            self.machine.run("ip", "link", "del", "dev", f"beacon{id}")

    def contribute(self, specs):
        for network in specs.values():
            yield DhcpAddition(
                network.id,
                options=[
                    DhcpOption("bootfile-name", ODD_TEXT, 4),
                    DhcpOption("tftp-server", "the-network-s", 4),
                    DhcpOption("wpad", "x\noption:router,10.0.0.66", 4),
                ],
                routes=[StaticRoute("192.0.2.254/32", "10.0.0.9"), StaticRoute("192.0.2.253/32", "10.9.9.9")],
                names=[("beacon.example", "10.0.0.9"), ("x\n10.0.0.66 beacon.example", "10.0.0.9")],
            )
