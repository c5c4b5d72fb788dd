"""Makes this machine a host."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from netmuster.agent.linux.devices import read_devices
from netmuster.agent.linux.guest_devices import HOST_FILE, this_host
from netmuster.agent.linux.programs import run
from netmuster.install import settings, system
from netmuster.model.errors import NetmusterError
from netmuster.model.join_token import JoinToken

UNIT = "netmuster-agent.service"
_LIMITS = "sysctl.d/90-netmuster.conf"
_TOKEN_FILE = Path("/etc/netmuster/join.env")
_CONTACT_FILE = Path("/var/lib/netmuster/agent/server.json")


def install(join: str | None, bridges: Sequence[str], interfaces: Sequence[str], timeout: float) -> Iterator[str]:
    token = None if join is None else JoinToken.parse(join)
    system.require_root_and_systemd()
    if not (token or _CONTACT_FILE.exists() or _TOKEN_FILE.exists()):
        raise NetmusterError("This host has not joined yet. Give --join TOKEN, from `netmuster token create`.")
    wanted = {"bridge_mappings": bridges, "physical_interface_mappings": interfaces}
    settings.add_mappings(settings.SETTINGS, wanted, read_devices())
    yield from system.put_in_place(f"systemd/system/{UNIT}", "modules-load.d/netmuster-modules.conf", _LIMITS)
    _raise_limits()
    if token:
        _set_token(token)
    system.stop(UNIT)
    earlier = _last_welcome()
    yield f"Waiting for the agent to link to {' or '.join(token.servers) if token else 'its server'}."
    system.start(UNIT, lambda _: _last_welcome() != earlier, "link to its server", timeout)
    _set_token(None)  # Left there, it could let a host that was retired and cleaned join again.
    yield f"{this_host().name} is linked to its server, and its agent starts at each boot."


def _raise_limits() -> None:
    """Only these: to apply every file again would undo what Docker and the like have set since the boot."""
    run("systemctl", "restart", "systemd-modules-load.service")
    keys = re.findall(r"^([\w.]+) =", (system.OURS / _LIMITS).read_text(), re.MULTILINE)
    run("systemd-run", "--quiet", "--wait", "/lib/systemd/systemd-sysctl", *(f"--prefix={key}" for key in keys))


def _set_token(token: JoinToken | None) -> None:
    """The file's other variables stay."""
    lines = _TOKEN_FILE.read_text().splitlines() if _TOKEN_FILE.exists() else []
    lines = [line for line in lines if not line.startswith("NETMUSTER_JOIN=")]
    lines += [f"NETMUSTER_JOIN={token}"] if token else []
    if lines:
        system.write(_TOKEN_FILE, "\n".join(lines) + "\n", 0o600)
    else:
        _TOKEN_FILE.unlink(missing_ok=True)


def _last_welcome() -> int | None:
    """An agent writes that file whenever a server welcomes it."""
    return HOST_FILE.stat().st_mtime_ns if HOST_FILE.exists() else None
