"""Runs the system's programs. There is never a shell."""

import os
import shutil
import subprocess
from collections.abc import Collection, Sequence
from functools import cache

from netmuster.model.errors import NetmusterError

# Debian leaves these off the PATH of users other than root.
SEARCH_PATH = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])
_TIMEOUT = 60
_UNTRANSLATED = {"LANGUAGE": "C"}  # Some of what programs say is matched, even in packets.
_FULL_BRIDGE = "RTNETLINK answers: Exchange full", "the bridge has 1,023 ports, which is all that Linux allows"
_PACKAGES = {
    "brctl": "bridge-utils",
    "bridge": "iproute2",
    "dnsmasq": "dnsmasq-base",
    "ip": "iproute2",
    "nft": "nftables",
    "nsenter": "util-linux",
    "ping": "iputils-ping",
    "setsid": "util-linux",
    "tc": "iproute2",
    "unshare": "util-linux",
    "wg": "wireguard-tools",
}


class ProgramFailed(NetmusterError):
    pass


def is_installed(program: str) -> bool:
    return shutil.which(program, path=SEARCH_PATH) is not None


def require(programs: Collection[str]) -> None:
    if missing := sorted({name for name in programs if not is_installed(name)}):
        packages = " ".join(dict.fromkeys(_PACKAGES.get(name, name) for name in missing))
        raise NetmusterError(f"Cannot find {', '.join(missing)}. On Debian: apt-get install {packages}")


@cache
def locate(program: str) -> str:
    require([program])
    return str(shutil.which(program, path=SEARCH_PATH))


def run(program: str, *arguments: str, input: str | None = None) -> str:
    """The program starts in the calling thread's network namespace."""
    try:
        done = subprocess.run(
            [locate(program), *arguments],
            input=input or "",
            env=os.environ | _UNTRANSLATED,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        raise ProgramFailed(f"{program} did not finish in {_TIMEOUT} s.") from None
    if done.returncode:
        raise ProgramFailed(f"{program} failed: {' '.join(done.stderr.split()) or f'exit status {done.returncode}'}")
    return done.stdout


def batch(program: str, commands: Sequence[str], *options: str) -> str:
    """Many `ip` or `bridge` commands for the price of one process. It stops at the first that fails."""
    if not commands:
        return ""
    try:
        return run(program, *options, "-json", "-details", "-batch", "-", input="\n".join(commands) + "\n")
    except ProgramFailed as error:
        reason, _, line = str(error).replace(*_FULL_BRIDGE).rpartition(" Command failed -:")
        if line.isdigit():
            raise ProgramFailed(f"{reason} (in `{program} {commands[int(line) - 1]}`)") from None
        raise
