"""The host's end of a guest's port, and how `netmuster port plug` makes one.

A device belongs to a port if its alias names the port, or if it is called `tap` and the first 11 characters of the
port's id, as libvirt's are under OpenStack. The kernel holds that record, so it outlasts the agent.
"""

import re
from contextlib import suppress
from itertools import count

import msgspec

from netmuster.agent.linux import netns
from netmuster.agent.linux.devices import Link, read_links
from netmuster.agent.linux.machine import RUN_DIR
from netmuster.agent.linux.programs import batch, run
from netmuster.model.errors import NetmusterError
from netmuster.model.names import stem

_MARK = "netmuster:"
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


def short_id(link: Link) -> str | None:
    """The first 11 characters of the id of the port that a device belongs to."""
    if link.alias.startswith(_MARK):
        return stem(link.alias.rpartition(":")[2])
    return link.name[3:] if re.fullmatch(r"tap[0-9a-f]{8}-[0-9a-f]{2}", link.name) else None


def made_as(link: Link) -> str | None:
    return link.alias.split(":")[1] if link.alias.startswith(_MARK) else None


def check_name(name: str, longest: int) -> None:
    if not re.fullmatch(rf"\w[\w.-]{{0,{longest - 1}}}", name, re.ASCII):
        raise NetmusterError(f"{name!r} will not do as a name: use up to {longest} letters, digits, dots and dashes.")


def device_of(port_id: str) -> Link | None:
    return next((link for link in read_links().values() if short_id(link) == stem(port_id)), None)


def plug_namespace(port_id: str, mac: str, mtu: int, namespace: str | int) -> str:
    """Returns the interface's name inside the namespace: a process's, or a named one, which is created if need be."""
    check_name(str(namespace), 200)
    existing = device_of(port_id)
    if isinstance(namespace, str) and not netns.exists(namespace):
        if existing:
            raise _already_plugged(existing)
        batch("ip", [f"netns add {namespace}"])
    with netns.inside(namespace):
        inside = read_links()
    if existing:
        if plugged := [link.name for link in inside.values() if link.mac == mac]:
            return plugged[0]
        raise _already_plugged(existing)
    inner = next(name for n in count() if (name := f"eth{n}") not in inside)
    batch("ip", veth_commands(port_id, mac, mtu, str(namespace), inner))
    with netns.inside(namespace):
        batch("ip", ["link set dev lo up", f"link set dev {inner} up"])
    return inner


def veth_commands(port_id: str, mac: str, mtu: int, namespace: str, inner: str) -> list[str]:
    outer, peer = f"tap{stem(port_id)}", f"peer name {inner} address {mac} mtu {mtu} netns {namespace}"
    return [f"link add name {outer} type veth {peer}", f"link set dev {outer} alias {_MARK}{VETH}:{port_id}"]


def plug_tap(port_id: str, name: str) -> None:
    """The tap is created, unless a hypervisor has done so. It is brought up, since a new alias alone is no event."""
    check_name(name, 15)
    if existing := device_of(port_id):
        if existing.name != name:
            raise _already_plugged(existing)
    elif link := read_links().get(name):
        if link.kind != "tun":
            raise NetmusterError(f"{name} exists, and is not a tap.")
        if short_id(link) or link.master or link.routable_addresses:
            raise NetmusterError(f"The tap {name} is in use, for another port or by the host.")
        batch("ip", [f"link set dev {name} alias {_MARK}{LENT_TAP}:{port_id} up"])
    else:
        batch("ip", [f"tuntap add dev {name} mode tap", f"link set dev {name} alias {_MARK}{TAP}:{port_id} up"])


def unplug(port_id: str) -> None:
    """Remove a device that `plug` made, and hand back one that it did not."""
    if link := device_of(port_id):
        if made_as(link) in OURS:
            batch("ip", [f"link del dev {link.name}"])
        else:
            unmark(link)


def unmark(link: Link) -> None:
    if made_as(link):  # Any other alias is its maker's.
        run("ip", "link", "set", "dev", link.name, "alias", "")


def _already_plugged(link: Link) -> NetmusterError:
    return NetmusterError(f"The port is already plugged, through {link.name}. Run `netmuster port unplug` first.")
