"""Keeps this host's WireGuard devices, their peers and the routes into them, and puts that in words for the server."""

import math
import random
import time
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.overlay import keyring, steering, vxlan, wireguard, wireguard_go
from netmuster.agent.overlay.paths import Mesh, Peer, plan_mesh
from netmuster.extensions.agent.role import Builder
from netmuster.extensions.agent.step import WHOLE_HOST
from netmuster.model.errors import NetmusterError
from netmuster.model.link import MOST_BEHIND, KeyReport
from netmuster.model.state import WantedState
from netmuster.model.tunnel_setup import CLEAR, TunnelKeys, TunnelSetup
from netmuster.model.wanted import Member

# Two handshakes that cross spoil each other, and WireGuard would wait 5 s. A peer that is added anew is tried at once.
_FRESH_STARTS, _PATIENCE_SECONDS = 3, (0.3, 0.9)
_LOOK_SECONDS = 0.2


class Encryption(Builder[Mesh]):
    noun = "encryption"
    consumes = (TunnelSetup, TunnelKeys, Member)

    def __init__(self, machine: LinuxMachine) -> None:
        self._machine, self._devices = machine, machine.devices
        self.can_encrypt = True
        self.outage: str | None = None  # Why no tunnel of this host can carry anything.
        self.report: KeyReport | None = None
        self._is_member = False
        self._is_built: bool | None = None  # None until it has looked for what an earlier run left.
        self._keys: Mapping[int, str] = {}  # By path, the public keys of the devices.
        self._waiting: dict[str, tuple[int, float]] = {}  # By a peer's key: how often it was added, and when to again.
        self._look_at = math.inf
        self._steadied: set[int] = set()  # The indexes of wireguard-go's devices, an earlier run's too.

    def look(self) -> None:
        """Before the first link, so that a host that cannot encrypt is given no work even for a moment."""
        try:
            wireguard.require()
        except NetmusterError:
            self.can_encrypt = False

    def plan(self, wanted: WantedState) -> Mapping[str, Mesh]:
        self._is_member = bool(wanted.all(TunnelSetup))
        if (mesh := plan_mesh(wanted)) is None:
            self.outage = self.report = None
        return {WHOLE_HOST: mesh} if mesh else {}

    def found(self) -> Iterable[str]:
        if self._is_built is None:
            self._is_built = steering.is_in_place()
        return [WHOLE_HOST] if self._is_built or self._own_devices() else []

    def remove(self, ids: Collection[str]) -> None:
        self._devices.refresh()
        if not self._is_member and any(
            it.is_ours and it.kind in ("vxlan", "gretap") for it in self._devices.others.values()
        ):
            raise NetmusterError("It stays until the tunnels have gone.")
        remove_routing(self._machine)
        self._devices.delete(self._own_devices())
        if self._machine.state_dir:
            keyring.forget(self._machine.state_dir)
        self._is_built, self._keys = False, {}

    def is_intact(self, id: str, spec: Mesh) -> bool:
        if self._deletions.take():
            self._look_at = 0
        return time.monotonic() < self._look_at and all(
            wireguard.is_of(self._devices.others.get(name := wireguard.name_of(path)), key)
            and not wireguard.commands(name, spec.address, self._devices)
            for path, key in self._keys.items()
        )

    def ensure(self, id: str, spec: Mesh) -> None:
        self._is_built, self._look_at = True, math.inf
        self._deletions.take()
        self._devices.refresh()
        try:
            self._ensure(spec)
        except (NetmusterError, OSError) as error:
            fault = f"This host cannot encrypt its tunnels. {error}"
            self.can_encrypt, self.outage = (
                False,
                None if spec.allows_clear or spec.setup.earlier[:1] > (CLEAR,) else fault,
            )
            raise NetmusterError(fault) from None
        self.can_encrypt, self.outage = True, None

    def _ensure(self, mesh: Mesh) -> None:
        """A device that cannot be built costs only its path: the routes are set for what there is."""
        assert self._machine.state_dir
        setup, met, failures = mesh.setup, dict[int, set[str]](), []
        paths = [path for path in setup.paths if path != CLEAR]
        private = keyring.private_keys(self._machine.state_dir, mesh.host_id, paths, paths if setup.goal else ())
        public = {path: keyring.public_key(key) for path, key in private.items()}
        for path, key in private.items():
            try:
                met[path] = self._meet(path, self._listen(path, key, mesh.address), mesh.peers.values())
            except (NetmusterError, OSError) as error:
                failures.append(str(error))
        devices = {path: self._devices.others.get(wireguard.name_of(path)) for path in public}
        self._keys = {
            path: public[path] for path, it in devices.items() if it and it.is_up and wireguard.is_of(it, public[path])
        }
        chosen = self._steer(mesh, met)
        self._devices.delete(self._own_devices() - set(map(wireguard.name_of, public)))

        behind = sorted(id for id, path in chosen.items() if path in setup.earlier)
        self.report = KeyReport(
            setup.epoch, {**self._keys, **({CLEAR: ""} if mesh.allows_clear else {})}, tuple(behind[:MOST_BEHIND])
        )
        wanted = {key for peer in mesh.peers.values() for key in peer.keys.values()}
        self._waiting = {key: waiting for key, waiting in self._waiting.items() if key in wanted}
        is_moving = setup.goal in self._keys and any(setup.goal in mesh.peers[id].keys for id in behind)
        if is_moving or any(count <= _FRESH_STARTS for count, _ in self._waiting.values()):
            self._look_at = min(self._look_at, time.monotonic() + _LOOK_SECONDS)
        if failures:
            raise NetmusterError(" ".join(dict.fromkeys(failures)))

    def _listen(self, path: int, private: str, address: str) -> Mapping[str, wireguard.Session]:
        sessions = wireguard.ensure(path, private, address, self._devices)
        device = self._devices.others.get(wireguard.name_of(path))
        if device and device.kind == "tun" and device.index not in self._steadied:
            wireguard_go.steady(device.name)
            self._steadied.add(device.index)
        return sessions

    def _meet(self, path: int, sessions: Mapping[str, wireguard.Session], peers: Iterable[Peer]) -> set[str]:
        """Gives a device its peers. Returns the keys of those that it has shaken hands with."""
        wanted, now = {peer.keys[path]: peer.address for peer in peers if path in peer.keys}, time.monotonic()
        sound = {key for key, address in wanted.items() if key in sessions and sessions[key].allowed == f"{address}/32"}
        met = {key for key in sound if sessions[key].has_shaken_hands}
        for key in wanted:
            count, due_at = self._waiting.pop(key, (0, 0.0))
            if key not in sound or (key not in met and count <= _FRESH_STARTS and now >= due_at):
                self._waiting[key] = count + 1 if key in sound else 1, now + random.uniform(*_PATIENCE_SECONDS)
                sound.discard(key)
            elif key not in met:
                self._waiting[key] = count, due_at
        wireguard.remove_peers(path, sessions.keys() - sound)
        wireguard.add_peers(path, {key: address for key, address in wanted.items() if key not in sound})
        return met

    def _steer(self, mesh: Mesh, met: Mapping[int, set[str]]) -> dict[str, int | None]:
        """Returns the path to each peer."""
        underlay, is_converting = self._devices.holding(mesh.address), CLEAR in mesh.setup.paths
        steering.loosen_rp_filter(self._machine, underlay.name if underlay and is_converting else None)
        routes, chosen = steering.Steering(mesh.address), {}
        for id, peer in mesh.peers.items():
            proven = [
                path
                for path in self._keys
                if peer.keys.get(path) in met.get(path, ()) or routes.device_to(peer.address) == wireguard.name_of(path)
            ]
            chosen[id] = mesh.path_to(peer, {CLEAR, *self._keys}, proven, peer.address in routes.sealed)
        devices = {
            mesh.peers[id].address: wireguard.name_of(path) if path else None
            for id, path in chosen.items()
            if path != CLEAR
        }
        routes.change_to(devices, vxlan.ports(mesh.setup.vxlan_port, self._devices.others.values()))
        return chosen

    def _own_devices(self) -> set[str]:
        return self._devices.others.keys() & wireguard.DEVICES

    @cached_property
    def _deletions(self) -> steering.Deletions:
        return steering.Deletions()


def remove_routing(machine: LinuxMachine) -> None:
    steering.remove()
    steering.loosen_rp_filter(machine, None)
