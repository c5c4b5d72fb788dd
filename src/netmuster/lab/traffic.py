"""Sends packets in the lab, and counts what became of them."""

import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice, pairwise

from netmuster.client.api import Json
from netmuster.lab.lab import Lab
from netmuster.model.names import VXLAN_PORT


def answered_pings(lab: Lab, name: str, address: str, *options: str, count: int = 3, wait: float = 2) -> int:
    command = lab.command(name, "ping", "-n", "-q", f"-c{count}", "-i0.02", f"-W{wait}", *options, address)
    output = subprocess.run(command, env=lab.environment, capture_output=True, text=True).stdout
    summary = re.search(r"(\d+) received", output)
    return int(summary[1]) if summary else 0  # With no route at all, ping prints no summary.


def longest_gap(lab: Lab, name: str, address: str, event: Callable[[], None]) -> float:
    """In seconds, between the answers to a ping that runs through `event`. 0 if they never come back."""
    command = lab.command(name, "ping", "-nD", "-i0.01", "-w10", address)
    with subprocess.Popen(command, env=lab.environment, stdout=subprocess.PIPE, text=True) as ping:
        times = (float(line[1 : line.index("]")]) for line in ping.stdout or () if "bytes from" in line)
        answers = list(islice(times, 1))
        event()
        happened_at = time.time()
        for at in times:
            answers.append(at)
            if at > happened_at + 1:
                return max(later - earlier for earlier, later in pairwise(answers))
    return 0


@contextmanager
def forge_tunnel(
    lab: Lab, host: str, network: Json, peer: str, address: str, protocol: str = "vxlan"
) -> Iterator[None]:
    """Join a network by hand, as a host that was never admitted might try to."""
    machine, segment = lab.machine(host), network["provider:segmentation_id"]
    type = f"gretap key {segment}" if protocol == "gre" else f"vxlan id {segment} dstport {VXLAN_PORT}"
    machine.ip(f"link add name forged up type {type} remote {peer}", f"address add {address} dev forged")
    try:
        yield
    finally:
        machine.ip("link del dev forged")


def dropped_tunnel_packets(lab: Lab, host: str) -> int:
    """By the member filter, since it was last loaded."""
    rules = lab.machine(host).run("nft", "list", "chain", "inet", "netmuster", "input")
    return sum(map(int, re.findall(r"counter packets (\d+)", rules)))


def serve_name(lab: Lab, name: str) -> None:
    """Starts a web server in a guest, whose one page is the guest's name."""
    script = 'mkdir -p "/run/www-$0" && cd "/run/www-$0" && printf %s "$0" > index.html && busybox httpd'
    subprocess.run(lab.command(name, "sh", "-c", script, name), env=lab.environment, check=True)


def fetch(lab: Lab, name: str, url: str, seconds: int = 5) -> str:
    """The page, or "" if there was none."""
    command = lab.command(name, "timeout", str(seconds), "busybox", "wget", "-Y", "off", "-qO-", url)
    return subprocess.run(command, env=lab.environment, capture_output=True, text=True).stdout
