"""The host's end of a guest's port, and how `netmuster port plug` makes one.

A device belongs to a port if its alias names the port, or if it is called `tap` and the first 11 characters of the
port's id, as libvirt's are under OpenStack. The kernel holds that record, so it outlasts the agent.
"""

import re
from contextlib import suppress
from itertools import count

import msgspec

from netmuster.agent.linux import netns
from netmuster.agent.linux.devices import GUEST_MARK, Device, read_devices
from netmuster.agent.linux.machine import RUN_DIR
from netmuster.agent.linux.programs import batch, run
from netmuster.model.errors import NetmusterError
from netmuster.model.names import stem

VETH, TAP, LENT_TAP = "veth", "tap", "lent-tap"
OURS = (VETH, TAP)  # Made by `plug`, and so ours to delete.
HOST_FILE = RUN_DIR / "host.json"


class ThisHost(msgspec.Struct, frozen=True):
    """Left by the agent, for commands that run on the same machine."""

    id: str
    name: str


def this_host() -> ThisHost:
    with suppress(FileNotFoundError):
        return msgspec.json.decode(HOST_FILE.read_bytes(), type=ThisHost)
    raise NetmusterError("No netmuster agent has run on this machine since it booted. Start `netmuster agent` first.")


def short_id(device: Device) -> str | None:
    return device.guest


def made_as(device: Device) -> str | None:
    return device.alias.split(":")[1] if device.alias.startswith(GUEST_MARK) else None


def check_name(name: str, longest: int) -> None:
    if not re.fullmatch(rf"\w[\w.-]{{0,{longest - 1}}}", name, re.ASCII):
        raise NetmusterError(f"{name!r} will not do as a name: use up to {longest} letters, digits, dots and dashes.")


def device_of(port_id: str) -> Device | None:
    return next((device for device in read_devices().values() if short_id(device) == stem(port_id)), None)


def plug_namespace(port_id: str, mac: str, mtu: int, namespace: str | int) -> str:
    """Returns the interface's name inside the namespace: a process's, or a named one, which is created if need be."""
    check_name(str(namespace), 200)
    outer = device_of(port_id)
    if isinstance(namespace, str) and not netns.exists(namespace):
        if outer:
            raise _already_plugged(outer)
        batch("ip", [f"netns add {namespace}"])
    with netns.inside(namespace):
        inside = read_devices()
    if outer:
        if plugged := [device.name for device in inside.values() if device.mac == mac]:
            return plugged[0]
        raise _already_plugged(outer)
    inner = next(name for n in count() if (name := f"eth{n}") not in inside)
    batch("ip", veth_commands(port_id, mac, mtu, str(namespace), inner))
    with netns.inside(namespace):
        batch("ip", ["link set dev lo up", f"link set dev {inner} up"])
    return inner


def veth_commands(port_id: str, mac: str, mtu: int, namespace: str, inner: str, key: str = "") -> list[str]:
    """With a `key`, whoever asked for it can find it again."""
    outer, peer = veth_name(port_id), f"peer name {inner} address {mac} mtu {mtu} netns {namespace}"
    alias = GUEST_MARK + ":".join(filter(None, (VETH, key, port_id)))
    return [f"link add name {outer} type veth {peer}", f"link set dev {outer} alias {alias}"]


def veth_name(port_id: str) -> str:
    return f"tap{stem(port_id)}"


def plug_tap(port_id: str, name: str) -> None:
    """The tap is created, unless a hypervisor has done so."""
    check_name(name, 15)
    if outer := device_of(port_id):
        if outer.name != name:
            raise _already_plugged(outer)
    elif device := read_devices().get(name):
        if device.kind != "tun":
            raise NetmusterError(f"{name} exists, and is not a tap.")
        if not is_free_tap(device):
            raise NetmusterError(f"The tap {name} is in use, for another port or by the host.")
        batch("ip", [marking_tap(name, LENT_TAP, port_id)])
    else:
        batch("ip", [making_tap(name), marking_tap(name, TAP, port_id)])


def is_free_tap(device: Device) -> bool:
    return device.kind == "tun" and not (short_id(device) or device.master or device.routable_addresses)


def making_tap(name: str) -> str:
    return f"tuntap add dev {name} mode tap"


def marking_tap(name: str, made_as: str, port_id: str) -> str:
    """It is also brought up, since a new alias alone is no event."""
    return f"link set dev {name} alias {GUEST_MARK}{made_as}:{port_id} up"


def unplug(port_id: str) -> None:
    """Remove a device that `plug` made, and hand back one that it did not."""
    if device := device_of(port_id):
        if made_as(device) in OURS:
            batch("ip", [f"link del dev {device.name}"])
        elif made_as(device):  # In one step, since a tap with no alias has no rules.
            run("ip", "link", "set", "dev", device.name, "alias", "", "nomaster", "down", "group", "default")


def unmark(device: Device) -> None:
    if made_as(device):  # Any other alias is its maker's.
        run("ip", "link", "set", "dev", device.name, "alias", "")


def _already_plugged(device: Device) -> NetmusterError:
    return NetmusterError(f"The port is already plugged, through {device.name}. Run `netmuster port unplug` first.")
