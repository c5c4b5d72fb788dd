"""dhclient and systemd-networkd in a lab guest. Neither can write to this machine's /etc or /run, or rename it."""

from contextlib import contextmanager, suppress
from pathlib import Path

from netmuster.client.waiting import wait_for

_APART = "unshare", "--mount", "--uts", "sh", "-ec"
_NETWORKD = """
mount -t tmpfs none /run
mount -t tmpfs none /etc/systemd/network
mount -o remount,bind,ro /sys  # Which tells it that there is no udev to wait for.
mkdir /run/systemd
printf '%s\n' '[Match]' 'Name=eth0' "$@" >/etc/systemd/network/eth0.network
SYSTEMD_LOG_LEVEL=debug SYSTEMD_LOG_TARGET=console exec /lib/systemd/systemd-networkd 2>&1
"""
_RECORD = """#!/bin/sh
case "$reason" in BOUND* | RENEW* | REBIND* | REBOOT) env >"$0.part" && mv "$0.part" "$0.told" ;; esac
"""


def dhclient(site, guest, folder, *flags, configuration=""):
    """What its script was told, less the "new_". It applies nothing. A folder is one installation, with its DUID."""
    folder.mkdir(exist_ok=True)
    script, told = folder / "script", folder / "script.told"
    script.write_text(_RECORD)
    script.chmod(0o755)
    told.unlink(missing_ok=True)
    (folder / "conf").write_text(configuration)
    (folder / "leases").touch()
    files = "-sf", script, "-cf", folder / "conf", "-lf", folder / "leases"
    with site.background(guest, "dhclient", "-d", "--no-pid", *files, *flags, "eth0"):
        wait_for(told.exists, f"dhclient's lease in {guest}")
    pairs = (line.partition("=") for line in told.read_text().splitlines())
    return {key.removeprefix("new_"): value for key, _, value in pairs}


@contextmanager
def networkd(site, guest, log, *lines):
    """`lines` are those of its file for eth0. Yields a function that gives what it has learnt of that link."""
    command = *_APART, _NETWORKD, "networkd", *lines
    with log.open("w") as output, site.background(guest, *command, output=output) as process:

        def state():
            with suppress(OSError):
                files = Path(f"/proc/{process.pid}/root/run/systemd/netif/links").glob("[0-9]*")
                for text in (file.read_text() for file in files):
                    if "eth0.network" in text:
                        return dict(line.split("=", 1) for line in text.splitlines() if "=" in line)
            return {}

        yield state
