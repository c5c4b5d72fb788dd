"""A WireGuard device for each path. One device has one key, so a change of keys needs two side by side."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import chain

from netmuster.agent.linux import drivers, netns, programs
from netmuster.agent.linux.devices import Device, Devices
from netmuster.agent.linux.namespace import disable_ipv6
from netmuster.agent.overlay import wireguard_go
from netmuster.agent.overlay.keyring import public_key
from netmuster.model.errors import NetmusterError
from netmuster.model.names import ENCRYPTED, wireguard_port
from netmuster.model.tunnel_setup import WIREGUARD_OVERHEAD

DEVICES = ("netmuster-wg0", "netmuster-wg1")
# An idle session must be ready for a failover. WireGuard renews one only for a packet, at the latest in its last 15 s.
_KEEPALIVE_SECONDS = 10
# rp_filter drops all that comes to a device with no address. The tunnel address itself would draw the host's multicast.
_PLACEHOLDER = "127.110.109.1"
_USUAL_MTU = 1500


@dataclass(frozen=True, slots=True)
class Session:
    """A peer as the device has it."""

    allowed: str
    has_shaken_hands: bool


def name_of(path: int) -> str:
    return DEVICES[path % 2]


def require() -> bool:
    """Returns whether the kernel itself has WireGuard."""
    programs.require(["wg"])
    try:
        drivers.require("wireguard")
    except NetmusterError:
        if not programs.is_installed(wireguard_go.PROGRAM):
            raise
        return False
    return True


def commands(name: str, address: str, devices: Devices) -> list[str]:
    """For `ip`, to set a device right that exists."""
    device, underlay = devices.others[name], devices.holding(address)
    mtu = (underlay.mtu if underlay else _USUAL_MTU) - WIREGUARD_OVERHEAD
    # An address that the host lacks may be its outside one, behind NAT, which translates nothing that is encrypted.
    own = f"{_PLACEHOLDER if underlay else address}/32"
    is_set = (device.group, device.mtu, device.is_up) == (str(ENCRYPTED), mtu, True)
    return [
        *([] if own in device.addresses else [f"address add {own} dev {name} scope host"]),
        *(f"address del {each} dev {name}" for each in device.routable_addresses - {own}),
        *([] if is_set else [f"link set dev {name} group {ENCRYPTED} mtu {mtu} up"]),
    ]


def ensure(path: int, private: str, address: str, devices: Devices) -> dict[str, Session]:
    """Returns its peers, by their public keys."""
    name, key, port = name_of(path), public_key(private), str(wireguard_port(path))
    if name in devices.others and devices.others[name].alias not in ("", key):
        devices.delete([name])
        devices.refresh()
    if name not in devices.others:
        _create(name)
        devices.refresh()
    disable_ipv6(name)
    netns.set_sysctls({f"ipv4/conf/{name}/rp_filter": "2"})  # Only tunnels are routed back this way.
    if changes := commands(name, address, devices):
        programs.batch("ip", changes)
        devices.refresh()
    own, *peers = (line.split("\t") for line in programs.run("wg", "show", name, "dump").splitlines())
    if own[1:3] != [key, port]:
        try:
            _configure(name, f"[Interface]\nPrivateKey = {private}\nListenPort = {port}\n")
        except programs.ProgramFailed as error:
            raise NetmusterError(f"{name} cannot listen on UDP port {port}. {error}") from None
    if not is_of(devices.others.get(name), key):
        programs.batch("ip", [f"link set dev {name} alias {key}"])
        devices.refresh()
    return {peer[0]: Session(peer[3], peer[4] != "0") for peer in peers}


def is_of(device: Device | None, key: str) -> bool:
    """Whether it has come to listen with that public key."""
    return device is not None and device.alias == key


def remove_peers(path: int, keys: Collection[str]) -> None:
    if keys:
        programs.run("wg", "set", name_of(path), *chain.from_iterable(("peer", key, "remove") for key in keys))


def add_peers(path: int, addresses: Mapping[str, str]) -> None:
    """By public key. The keepalive also begins a handshake with each at once."""
    peers = (
        f"[Peer]\nPublicKey = {key}\nAllowedIPs = {address}/32\nEndpoint = {address}:{wireguard_port(path)}\n"
        f"PersistentKeepalive = {_KEEPALIVE_SECONDS}\n"
        for key, address in addresses.items()
    )
    if addresses:
        _configure(name_of(path), "".join(peers))


def _create(name: str) -> None:
    if require():
        programs.batch("ip", [f"link add name {name} group {ENCRYPTED} type wireguard"])
    else:
        wireguard_go.start(name)
        programs.batch("ip", [f"link set dev {name} group {ENCRYPTED}"])


def _configure(name: str, text: str) -> None:
    programs.run("wg", "addconf", name, "/proc/self/fd/0", input=text)  # Without udev there is no /dev/stdin.
