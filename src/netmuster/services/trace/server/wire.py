"""What the core does to a packet between two ports: their state, port security, and the way from host to host."""

from functools import cache, partial

from netmuster.extensions import Confinement, Port
from netmuster.extensions.server import (
    Dropped,
    HostState,
    Packet,
    Row,
    Thing,
    Transaction,
    host_state,
    is_in,
    is_service_port,
)
from netmuster.services.trace.server.diary import Diary, Place, host_thing, on_host
from netmuster.services.trace.server.sight import Sight
from netmuster.services.trace.server.told import Told

_DHCP_SERVERS_PORT = {4: 67, 6: 547}
_NOTICEABLE_SECONDS = 1
_NOT_YOURS = "The cause is not in your project, so tell an administrator."


class Wire:
    def __init__(self, tx: Transaction, sight: Sight, told: Told, diary: Diary) -> None:
        self._tx, self._sight, self._told, self._diary = tx, sight, told, diary
        self._host = cache(partial(host_state, tx))
        self.network = cache(partial(tx.load, "network"))

    def host_of(self, port: Row) -> HostState | None:
        return self._host(port["host_id"]) if port["host_id"] else None

    def go_to(self, port: Row, packet: Packet) -> None:
        self._diary.place = Place(packet, self.host_of(port), not self._sight.owns(port))

    def check_port(self, port: Row) -> None:
        it = self._sight.thing("port", port)
        network = self._sight.thing("network", row := self.network(port["network_id"]))
        for thing, kind, is_up in (network, "network", row["admin_state_up"]), (it, "port", port["admin_state_up"]):
            if not is_up:
                command = f"openstack {kind} set --enable {thing.id}"
                raise Dropped(kind, f"Nothing passes {thing}, which is disabled.", thing, [command] * thing.is_yours)
        if (host := self.host_of(port)) is None:
            raise self._on_no_host(port, it)
        self._check_host(host, it)
        if port["status"] == "ERROR":
            text = f"The status of {it} is ERROR. {port['status_description'] or ''}".strip()
            self._diary.doubts(self._hidden(it, Dropped("port", text, it, [f"netmuster explain {it.id}"])))
        elif port["status"] != "ACTIVE":
            raise self._not_active(port, it, host)

    def _on_no_host(self, port: Row, it: Thing) -> Dropped:
        is_admin = self._sight.is_admin
        if is_service_port(port):
            command = f"netmuster explain {port['work_id']}"
            return Dropped(
                "port", f"No agent serves {it}. {_NOT_YOURS * (not is_admin)}".strip(), it, [command] * is_admin
            )
        if (name := port["binding:host_id"]) and is_admin:
            return Dropped("port", f"No host named {name} has joined, and {it} is bound to that.", it)
        return Dropped(
            "port", f"No guest is plugged into {it}, which is DOWN.", it, [f"netmuster port plug {it.id}"] * is_admin
        )

    def _check_host(self, host: HostState, port: Thing) -> None:
        if not host.is_member:
            raise self._hidden(port, on_host("host", f"{host.name} has {port}, but is not a member.", host, "admit"))
        if host.outage:
            raise self._hidden(port, on_host("host", f"{host.name} has {port}, and {host.outage}.", host))
        if host.behind_since is None or (host.is_alive and self._tx.now < host.behind_since + _NOTICEABLE_SECONDS):
            return
        if not self._sight.is_admin:
            self._diary.assume("Recent changes may not be applied yet, so earlier rules may still hold.")
        elif host.is_alive:
            self._diary.assume(f"{host.name} is not in sync, so earlier rules may still hold there.")
        else:
            self._diary.assume(f"The agent of {host.name} is down. The host still forwards, by the rules that it had.")

    def _not_active(self, port: Row, it: Thing, host: HostState) -> Dropped:
        if not (reason := port["status_description"]):
            where = f" on {host.name}" * self._sight.is_admin
            return Dropped("change", f"A change to {it} is not yet applied{where}, and it is {port['status']}.", it)
        text = f"The status of {it} is {port['status']}."
        if not self._sight.is_admin:
            return Dropped("port", f"{text} See that its guest is running, or ask an administrator.", it)
        return Dropped("port", f"{text} {reason}", it, [f"netmuster explain {it.id}"])

    def check_source(self, port: Row, packet: Packet) -> None:
        if (allowed := self._sources(port)) is None:
            return
        it = self._sight.thing("port", port)
        if packet.protocol == "udp" and packet.source_port == _DHCP_SERVERS_PORT[packet.version]:
            raise Dropped("port security", f"With port security, {it} may not answer as a DHCP server.", it)
        if not is_in(packet.source, *allowed):
            command = f"openstack port set --allowed-address ip-address={packet.source} {it.id}"
            may_allow = it.is_yours and self._sight.owns_network(port["network_id"])
            raise Dropped("port security", f"{packet.source} is not an address of {it}.", it, [command] * may_allow)
        self._diary.passes("port security", f"{packet.source} is an address that {it} may send from.", it)

    def _sources(self, port: Row) -> list[str] | None:
        for confinement in self._told.values(Confinement, port["id"], Port.kind):
            return None if confinement.sources is None else list(confinement.sources)
        by_mac = self._told.port(port["id"]).sources
        return None if by_mac is None else [address for own in by_mac.values() for address in own]

    def check_uplink(self, port: Row) -> None:
        host, physical = self.host_of(port), self.network(port["network_id"])["provider:physical_network"]
        if host and physical in host.dead_uplinks:
            text = f"{host.name} has no carrier on the physical network {physical}."
            raise self._hidden(self._sight.thing("port", port), on_host("uplink", text, host))

    def cross(self, sender: Row, receiver: Row) -> None:
        """A member is told nothing of it, not even that there are two hosts."""
        here, there = self.host_of(sender), self.host_of(receiver)
        if here is None or there is None or here is there or there.outage or not there.is_member:
            return
        network = self.network(sender["network_id"])
        if physical := network["provider:physical_network"]:
            self.check_uplink(sender)
            self.check_uplink(receiver)
            step, text = "uplink", f"It goes from {here.name} to {there.name} over the physical network {physical}."
        else:
            self._check_tunnel(here, there, sender, receiver)
            step, text = "tunnel", f"It goes from {here.name} to {there.name} in the tunnel with the VNI "
            text += f"{network['provider:segmentation_id']}."
        if self._sight.is_admin:
            self._diary.passes(step, text, host_thing(there))

    def _check_tunnel(self, here: HostState, there: HostState, sender: Row, receiver: Row) -> None:
        for one, other, port in (here, there, receiver), (there, here, sender):
            if other.id in one.lost:
                text = f"{other.name} has stopped answering the pings of {one.name}."
                raise self._hidden(self._sight.thing("port", port), on_host("tunnel", text, other))
            if other.id in one.narrow and self._sight.is_admin:
                self._diary.warn(f"Packets of the full MTU do not get from {one.name} to {other.name} and back.")

    def _hidden(self, port: Thing, dropped: Dropped) -> Dropped:
        if self._sight.is_admin:
            return dropped
        return Dropped("port", f"No packet gets through {port} at present. {_NOT_YOURS}", port)
