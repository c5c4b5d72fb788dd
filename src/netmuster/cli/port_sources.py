"""Where `netmuster port plug` gets its port: from the API with credentials, or else from this host's agent."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from netmuster.agent.linux import guest_devices
from netmuster.agent.plugging import commands
from netmuster.agent.plugging.ports import OF_A_NAMESPACE, OF_A_TAP, OWN
from netmuster.agent.plugging.server import Refused
from netmuster.cli.common import api
from netmuster.model.agents import L2_AGENT
from netmuster.model.errors import NetmusterError

Json = dict[str, Any]
_HOST = "binding:host_id"


def choose(
    name: str, network: str | None = None, groups: list[str] | None = None, is_tap: bool = False
) -> "FromAgent | FromApi":
    if network is not None:
        owner = OF_A_TAP if is_tap else OF_A_NAMESPACE
        return FromAgent(name, {"network": network, "security_groups": groups, "device_owner": owner})
    return FromApi(name) if _has_credentials() else FromAgent(name)


def _has_credentials() -> bool:
    """Any that are named are used, so that a mistake in them is an error."""
    if os.environ.keys() & {"OS_CLOUD", "OS_AUTH_URL", "OS_CLIENT_CONFIG_FILE"}:
        return True
    with suppress(NetmusterError):  # A clouds.yaml with one cloud, in one of the usual places.
        return bool(api())
    return False


class FromAgent:
    def __init__(self, name: str, to_make: Json | None = None) -> None:
        self.name, self.notes = name, list[str]()
        self._to_make = to_make
        self._port: Json = {}

    @contextmanager
    def taken(self) -> Iterator[Json]:
        try:
            wiring, is_new = commands.ask(commands.Find(self.name)), False
        except Refused as error:
            if error.refusal.type != "PortNotFound":
                raise
            if self._to_make is None:
                advice = "Have an administrator run `netmuster port bind`, or give --network to make one."
                raise NetmusterError(f"{error} {advice}") from None
            wiring, is_new = commands.ask(commands.Make(self._to_make | {"name": self.name, "guest": self.name})), True
        self._port = wiring.port
        if self._to_make and not is_new:
            self._check_is_as_asked(self._to_make, wiring.network_name)
        if not wiring.is_enabled:
            raise _disabled(wiring.port)
        try:
            yield wiring.port | {"mtu": wiring.mtu}
        except BaseException:
            with suppress(NetmusterError):
                if is_new:
                    commands.tell(commands.Delete(wiring.id))
            raise

    def _check_is_as_asked(self, asked: Json, network_name: str) -> None:
        """A name is anybody's to choose, so a tenant's port must not stand in for the host's own."""
        is_there = asked["network"] in (self._port["network_id"], network_name)
        if self._port["device_owner"] != asked["device_owner"] or not is_there:
            raise NetmusterError(f"This host has another port named {self.name}: {self._port['id']}.")
        self.notes.append("The port was made earlier, and keeps its security groups.")

    def await_active(self, seconds: float) -> Json:
        commands.tell(commands.AwaitActive(self._port["id"], seconds))
        return self._port | {"status": "ACTIVE"}

    def unplug(self) -> None:
        guest_devices.unplug(id := commands.ask(commands.Find(self.name)).id)
        commands.tell(commands.Delete(id))


class FromApi:
    def __init__(self, name: str) -> None:
        self._host_id, self._client = guest_devices.this_host().id, api()
        self._port = self._client.find("ports", name)
        self.name, self.notes = self._port["name"], list[str]()

    @contextmanager
    def taken(self) -> Iterator[Json]:
        client, port = self._client, self._port
        host, network = client.show("hosts", self._host_id), client.show("networks", port["network_id"])
        _check_can_plug(host, port, network)
        was_plugged = guest_devices.device_of(port["id"]) is not None
        client.update("ports", port["id"], **{_HOST: host["name"]})
        try:
            yield port | {"mtu": network["mtu"]}
        except NetmusterError:
            if not was_plugged:
                client.update("ports", port["id"], **{_HOST: port[_HOST]})
            raise
        if port[_HOST] not in ("", host["name"]):
            self.notes.append(f"The port has been taken from {port[_HOST]}, where it was bound.")

    def await_active(self, seconds: float) -> Json:
        from netmuster.client.waiting import TimedOut, wait_for

        id = self._port["id"]
        with suppress(TimedOut):
            wait_for(lambda: self._client.show("ports", id)["status"] != "DOWN", "the port", seconds)
        if (port := self._client.show("ports", id))["status"] != "ACTIVE":
            reason = port["status_description"] or "Its host has not reported."
            raise NetmusterError(f"Port {id} is {port['status']}. {reason}")
        return port

    def unplug(self) -> None:
        host, port = guest_devices.this_host(), self._port
        if port.get(_HOST) != host.name and guest_devices.device_of(port["id"]) is None:
            elsewhere = f", but on {port[_HOST]}" if port.get(_HOST) else ""
            raise NetmusterError(f"Port {port['id']} is not plugged on {host.name}{elsewhere}.")
        if port.get(_HOST) == host.name and port["device_owner"].startswith(OWN):
            FromAgent(port["id"]).unplug()
            return
        guest_devices.unplug(port["id"])
        if port.get(_HOST) == host.name:
            self._client.update("ports", port["id"], **{_HOST: ""})


def _check_can_plug(host: Json, port: Json, network: Json) -> None:
    if not host["member"]:
        raise NetmusterError(f"{host['name']} is not a member. Run `netmuster host admit {host['name']}` first.")
    if not any(agent["alive"] and agent["agent_type"] == L2_AGENT.agent_type for agent in host["agents"]):
        raise NetmusterError(f"{host['name']} has no live agent with the l2 role.")
    if port["device_owner"].startswith("network:"):
        raise NetmusterError(f"Port {port['id']} belongs to {port['device_owner']}, not to a guest.")
    if not (port["admin_state_up"] and network["admin_state_up"]):
        raise _disabled(port)


def _disabled(port: Json) -> NetmusterError:
    return NetmusterError(f"Port {port['id']} or its network is disabled, so it cannot become ACTIVE.")
