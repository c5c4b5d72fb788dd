"""An add-on whose server half is a release ahead of its agent's half. A port's name says what is sent for it."""

from pathlib import Path

from msgspec import structs

from netmuster.extensions import L3AgentExtension, Tracked, consumes
from netmuster.extensions.server import NotificationDriverManager, ServicePlugin, port_topic
from netmuster.model.wanted import Port
from netmuster.server.networks.ports import Ports

ENTRY_POINTS = """
[netmuster.agent.l3.extensions]
passes = tests.support.newer:Passes
[netmuster.service_plugins]
passes = tests.support.newer:plugin
"""


class Pass(Tracked, frozen=True):
    kind = "pass"


class NewerPass(Pass, frozen=True, omit_defaults=True):
    tcp_port: int | None = None


class NewerPort(Port, frozen=True):
    novelty: bool = True


class Passes(L3AgentExtension):
    @consumes(Pass)
    def handle_pass(self, context, id, value):
        if Path("/run/misbehave").exists():
            raise OSError("out of order")


def plugin(settings):
    drivers, publish = NotificationDriverManager(settings, "passes"), Ports.publish

    def on_port_change(tx, before, after):
        if before and after and before["name"] != after["name"] and after["name"].startswith("pass"):
            tx.require_extension(after["id"], "passes")
            value = NewerPass(after["id"], after["revision_number"], 22 if "tcp" in after["name"] else None)
            drivers.publish(tx, value, port_topic(after["id"]))

    def publish_newer(collection, row):
        for fact in publish(collection, row):
            is_newer = row["name"] == "newer" and isinstance(getattr(fact, "value", None), Port)
            yield type(fact)(fact.topic, NewerPort(**structs.asdict(fact.value))) if is_newer else fact

    Ports.publish = publish_newer
    return ServicePlugin("passes", watchers=[("ports", on_port_change)])
