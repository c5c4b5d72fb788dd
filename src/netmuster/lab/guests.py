"""Lab guests: a port, plugged into a new namespace, and a real DHCP client."""

import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from netmuster.agent.linux.guest_devices import HOST_FILE, ThisHost, check_name, veth_commands
from netmuster.agent.runtime.identity import load
from netmuster.client.api import Json
from netmuster.client.waiting import TimedOut, wait_for
from netmuster.lab.lab import Lab, guest_file, guest_namespace
from netmuster.model.errors import NetmusterError

LEASE_SECONDS = 20
_SCRIPT = Path(__file__).with_name("udhcpc.sh")


def add_guest(
    lab: Lab, name: str, host: str, network: str, patience: float = LEASE_SECONDS, groups: Sequence[str] = ()
) -> str:
    """Returns the leased address. Without a lease nothing is left behind. With no `groups` it is in the default one."""
    check_name(name, 64)
    if name in lab.layout.guests or name in lab.layout.machines:
        raise NetmusterError(f"The name {name} is taken in this lab.")
    if host not in lab.layout.hosts:
        raise NetmusterError(f"The lab has no host {host}. It has {', '.join(lab.layout.hosts)}.")
    found = lab.api.find("networks", network)
    for lost in lab.api.list("ports", name=name, device_owner="compute:lab", status="DOWN"):  # To a power cut.
        lab.api.delete("ports", lost["id"])
    chosen = {"security_groups": [_group_id(lab, it, found["project_id"]) for it in groups]} if groups else {}
    port = lab.api.create(
        "ports", name=name, network_id=found["id"], project_id=found["project_id"], device_owner="compute:lab", **chosen
    )
    try:
        plug_guest(lab, name, host, port, found["mtu"])
        if port["fixed_ips"] and all(":" in ip["ip_address"] for ip in port["fixed_ips"]):
            return _await_slaac(lab, name, port["fixed_ips"][0]["ip_address"], patience)
        return start_dhcp_client(lab, name, patience)
    except BaseException:
        with suppress(NetmusterError):
            remove_guest(lab, name, port["id"])
        raise


def plug_guest(lab: Lab, name: str, host: str, port: Json, mtu: int) -> None:
    """As `netmuster port plug` does it on the host, but with no need for the host to reach the API."""
    machine, namespace = lab.machine(host), guest_namespace(name)
    _record(lab, name, host)
    machine.ip(f"netns add {namespace}", *veth_commands(port["id"], port["mac_address"], mtu, namespace, "eth0"))
    machine.run("ip", "-netns", namespace, "-batch", "-", input="link set dev lo up\nlink set dev eth0 up")
    lab.api.update("ports", port["id"], **{"binding:host_id": _registered_name(lab, host)})


def start_dhcp_client(lab: Lab, name: str, patience: float = LEASE_SECONDS) -> str:
    machine = lab.machine(name)
    with suppress(TimedOut):  # Only to spare the client its first retry.
        wait_for(
            lambda: all(host["in_sync"] for host in lab.api.list("hosts", alive=True)), "the hosts", min(patience, 1)
        )
    client = [
        "busybox",
        "udhcpc",
        "-f",
        "-i",
        "eth0",
        "-T",
        "1",
        "-A",
        "1",
        "-p",
        guest_file(name, "pid"),
        "-s",
        str(_SCRIPT),
    ]
    options = ["-O", "mtu", "-O", "staticroutes", "-O", "search", "-O", "bootfile", "-O", "tftp"]
    files = f"LEASE={guest_file(name, 'lease')}", f"RESOLVERS={guest_file(name, 'resolv')}"
    with lab.layout.path(f"{guest_namespace(name)}.log").open("ab") as log:
        machine.spawn(
            ["env", *files, "ip", "netns", "exec", guest_namespace(name), *client, *options],
            log,
        )
    try:
        return wait_for(lambda: lease_of(lab, name).get("ip"), "a lease", patience)
    except TimedOut:
        raise NetmusterError(f"{name} got no lease in {patience:g} s. {_suspect(lab, name)}") from None


def _group_id(lab: Lab, name_or_id: str, project_id: str) -> str:
    """Every project has a "default", and the lab's administrator sees them all."""
    own = lab.api.list("security-groups", name=name_or_id, project_id=project_id)
    return str((own[0] if len(own) == 1 else lab.api.find("security-groups", name_or_id))["id"])


def _await_slaac(lab: Lab, name: str, address: str, patience: float) -> str:
    show = "ip", "-netns", guest_namespace(name), "address", "show", "-tentative", "to", address
    try:
        wait_for(lambda: lab.machine(name).run(*show).strip(), "an address", patience)
    except TimedOut:
        raise NetmusterError(
            f"{name} got no address in {patience:g} s. With no IPv4 it needs SLAAC, from a router."
        ) from None
    return address


def lease_of(lab: Lab, name: str) -> dict[str, str]:
    """What the guest's DHCP client was last told, under the names that udhcpc gives the options."""
    with suppress(FileNotFoundError):
        text = Path(f"/proc/{lab.machine(name).pid}/root{guest_file(name, 'lease')}").read_text()
        return dict(line.split("=", 1) for line in text.splitlines() if "=" in line)
    return {}


def remove_guest(lab: Lab, name: str, port_id: str) -> None:
    if name in lab.layout.guests:
        script = 'kill $(cat "$1"); rm -f "$@"; ip netns del "$0"'
        command = lab.machine(name).command(
            "sh", "-c", script, guest_namespace(name), *(guest_file(name, it) for it in ("pid", "lease", "resolv"))
        )
        subprocess.run(command, env=lab.environment, capture_output=True)
        _record(lab, name, None)
    lab.api.delete("ports", port_id)


def _record(lab: Lab, name: str, host: str | None) -> None:
    with lab.changing() as layout:
        if host:
            layout.guests[name] = host
        else:
            del layout.guests[name]


def _registered_name(lab: Lab, host: str) -> str:
    """A settings file may have renamed it."""
    with suppress(FileNotFoundError):
        return load(Path(f"/proc/{lab.machine(host).pid}/root{HOST_FILE}"), ThisHost).name
    return host


def _suspect(lab: Lab, name: str) -> str:
    host = lab.api.find("hosts", _registered_name(lab, lab.layout.guests[name]))
    if not host["member"]:
        return f"{host['name']} is not a member: `netmuster host admit {host['name']}`."
    return (
        " ".join(host["problems"])
        or "`netmuster explain` says where its DHCP is; on a local network that must be this host."
    )
