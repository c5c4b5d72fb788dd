"""The daemon that both serves DHCP and sends routers' advertisements."""

from collections.abc import Sequence

from netmuster.extensions.agent.machine import Health, Machine, Namespace, Question
from netmuster.model.errors import NetmusterError

SILENCE = "Its dnsmasq does not answer, and will be replaced."
_LONGEST_LINE = 1023  # In bytes. dnsmasq takes what follows for a line of its own.
# A DNS query for version.bind, of class CHAOS, which dnsmasq never passes on to another server.
_QUERY = bytes.fromhex("0001 0000 0001 0000 0000 0000") + b"\x07version\x04bind\0" + bytes.fromhex("0010 0003")


def fits(line: str) -> bool:
    return len(line.encode()) <= _LONGEST_LINE


def file_of(lines: Sequence[str]) -> str:
    if too_long := next((line for line in lines if not fits(line)), None):
        raise NetmusterError(f"dnsmasq cannot read a line of over {_LONGEST_LINE} bytes: {too_long[:60]}...")
    return "".join(f"{line}\n" for line in lines)


def start_dnsmasq(machine: Machine, namespace: Namespace) -> None:
    """On the namespace's dnsmasq.conf."""
    files = f"--conf-file={namespace.folder}/dnsmasq.conf", f"--pid-file={namespace.daemon('dnsmasq').pid_file}"
    namespace.run("dnsmasq", *files, *(("--user=root", "--group=") if machine.is_rootless else ()))


def dnsmasq_health(namespace: Namespace, dns_port: int = 53) -> Health:
    return namespace.health("dnsmasq", Question(dns_port, _QUERY))
