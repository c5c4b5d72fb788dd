"""Tells the wire which ports are here now: claims for their old hosts, and announcements for the switches."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain

from netmuster.agent.linux import frames, rtnetlink
from netmuster.agent.linux.bridges import Bridges
from netmuster.agent.linux.bursts import Frame
from netmuster.agent.linux.devices import Device
from netmuster.agent.linux.frame_sender import FrameSender
from netmuster.agent.overlay.physical import vlan_name
from netmuster.extensions.agent.machine import Attachment
from netmuster.extensions.agent.role import InterfaceKind
from netmuster.model.changes import changed_keys
from netmuster.model.names import stem
from netmuster.model.wanted import Network


class Herald:
    def __init__(self, bridges: Bridges, kinds: Mapping[str, InterfaceKind]) -> None:
        self._bridges = bridges
        self._kinds = kinds  # By device owner.
        self._sender = FrameSender()
        self._announced: dict[str, str] = {}  # By token, the MAC.
        self.claimed: Mapping[str, Sequence[str]] = {}  # What `claim_addresses` was last given.
        self._reminders: dict[str, Sequence[Frame]] = {}  # By port.
        self._serving: Mapping[str, Attachment] | None = None  # By stem, those that are to be up.
        self._awaited: set[str] = set()  # Those of them whose devices are not built yet.
        self._contested: Mapping[str, Attachment] = {}  # Those on physical networks that have claims outstanding.

    def speak(self, owned: Sequence[Attachment], devices: Mapping[str, Device]) -> None:
        """`owned` are all the service ports that this host does not just stand by for.

        `devices` are by port, as they were before the switch raised any.
        """
        new = [each for each in owned if each.port.claims and each.port.token not in self._announced]
        self.hush(owned)
        self._announced = {each.port.token: each.port.mac for each in owned}
        self._sender.claims = [frame for each in owned for frame in self._claims(each, each.port.claims)]
        self._sender.send(frame for each in new for frame in self._claims(each, each.port.claims))
        arrivals = {stem(it.port.id): it for it in new if it.is_up} | self._risen(owned, devices)
        # Across tunnels a standby's rise changes nothing for its neighbours, and their packets need the room.
        promoted = (key for key in arrivals.keys() & devices.keys() if not devices[key].is_up)
        unhurried = [arrivals.pop(key) for key in promoted if not arrivals[key].network.physical_network]
        self._announce(arrivals)
        self._sender.announce_later([frame for each in unhurried for frame in self._announcements(each)])
        self._note_contests(devices)

    def hush(self, owned: Sequence[Attachment]) -> None:
        """Drops what was still to be sent for any other port. One late frame would draw its traffic back here."""
        tokens = {each.port.token for each in owned}
        if gone := [mac for token, mac in self._announced.items() if token not in tokens]:
            self._sender.withdraw(gone)

    def insist(self, devices: Mapping[str, Device]) -> None:
        """An old owner's frames teach our own bridge too that the port is there, and claims leave it none the wiser."""
        self._teach(self._contested, devices)

    def _note_contests(self, devices: Mapping[str, Device]) -> None:
        """A host that confirms may have spoken for the port just before, as one does that was frozen."""
        serving, earlier = self._serving or {}, self._contested
        self._contested = {key: it for key, it in serving.items() if it.port.claims and it.network.physical_network}
        settled = {key: serving[key] for key in earlier if key in serving and key not in self._contested}
        self._announce(settled)
        self._teach(settled, devices)

    def _teach(self, ports: Mapping[str, Attachment], devices: Mapping[str, Device]) -> None:
        self._tell_bridges(rtnetlink.learn, ((it, devices[key]) for key, it in ports.items() if key in devices))

    def _tell_bridges(self, news: Callable[[str, Device], bytes], ports: Iterable[tuple[Attachment, Device]]) -> None:
        with suppress(OSError):  # A device may have left its bridge again.
            rtnetlink.send(news(it.port.mac, each) for it, device in ports for each in self._bridges.way_to(device))

    def greet(self, devices: Mapping[str, Device]) -> None:
        """For those that builders have raised since. The kernel's one announcement may have come too early to pass."""
        self._announce(self._arrived({key for key in self._awaited if key in devices and devices[key].is_up}, devices))

    def _risen(self, owned: Sequence[Attachment], devices: Mapping[str, Device]) -> dict[str, Attachment]:
        """With nothing to claim, a port must still be announced: switches may have it where it was last."""
        serving = {stem(it.port.id): it for it in owned if it.is_up}
        earlier = {key for key, it in devices.items() if it.is_up} if self._serving is None else self._serving.keys()
        self._serving, self._awaited = serving, serving.keys() - earlier | self._awaited & serving.keys()
        return self._arrived(self._awaited & devices.keys(), devices)

    def _arrived(self, keys: set[str], devices: Mapping[str, Device]) -> dict[str, Attachment]:
        """Returns those that have switches to tell, and those that builders raised, for which a neighbour may be
        waiting. Our bridges forget the MACs of the second kind."""
        ports = {key: self._serving[key] for key in keys} if self._serving else {}
        self._awaited -= keys
        self._tell_bridges(rtnetlink.forget, ((it, devices[key]) for key, it in ports.items() if devices[key].is_up))
        return {key: it for key, it in ports.items() if it.network.physical_network or devices[key].is_up}

    def _announce(self, ports: Mapping[str, Attachment]) -> None:
        for is_switched in (True, False):  # Only switches learn. Tunnels are pointed by the agents.
            own = (each for each in ports.values() if bool(each.network.physical_network) == is_switched)
            self._sender.announce([frame for each in own for frame in self._announcements(each)], is_switched)

    def claim_addresses(self, ports: Mapping[str, Attachment], claimed: Mapping[str, Sequence[str]]) -> None:
        """From any host that still serves what an earlier generation of the database told it."""
        earlier, self.claimed, new = self.claimed, claimed, list[Frame]()
        if changed := changed_keys(earlier, claimed):
            for key in changed:
                sent = self._reminders.pop(key, ())
                if key in claimed:
                    self._reminders[key] = self._claims(ports[key], claimed[key])
                    new += set(self._reminders[key]).difference(sent)
            self._sender.announce(new)
            self._sender.reminders = list(chain.from_iterable(self._reminders.values()))

    def _announcements(self, attachment: Attachment) -> list[Frame]:
        """The MAC moves with the port, so these are for the switches, which must learn where it is now."""
        is_router = (kind := self._kinds.get(attachment.port.device_owner)) is not None and kind.is_router
        return self._outward(attachment, frames.announcements(attachment.port, is_router, frames.FOR_SWITCHES))

    def _claims(self, attachment: Attachment, tokens: Iterable[str]) -> list[Frame]:
        return self._outward(attachment, frames.claims(attachment.port, tokens))

    def _outward(self, attachment: Attachment, sent: Iterable[bytes]) -> list[Frame]:
        device = self._way_out(attachment.network)
        return [(device, frame) for frame in sent]

    def _way_out(self, network: Network) -> str:
        """Nothing on this host needs these frames. With tunnels or an operator's bridge, only that knows the way."""
        if network.type == "vlan":
            return vlan_name(network)
        uplinks = self._bridges.mappings.physical_interface_mappings
        return uplinks.get(network.physical_network or "") or self._bridges.name(network)
