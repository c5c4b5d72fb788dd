"""The daemon that several roles run: it serves DHCP and DNS, and sends IPv6 advertisements."""

from collections.abc import Sequence
from typing import ClassVar

from netmuster.extensions.agent.machine import Health, Machine, Namespace, Question
from netmuster.model.errors import NetmusterError

_LONGEST_LINE = 1023  # In bytes. dnsmasq takes what follows for a line of its own.
# A DNS query for version.bind, of class CHAOS, which dnsmasq never passes on to another server.
_QUERY = bytes.fromhex("0001 0000 0001 0000 0000 0000") + b"\x07version\x04bind\0" + bytes.fromhex("0010 0003")


class Dnsmasq:
    """A namespace's dnsmasq, which reads the file `dnsmasq.conf` there and answers DNS on `dns_port`."""

    SILENCE: ClassVar = "Its dnsmasq does not answer, and will be replaced."
    """The reason to report while it is silent."""

    def __init__(self, machine: Machine, namespace: Namespace, dns_port: int = 53) -> None:
        self.daemon = namespace.daemon("dnsmasq")
        self._machine = machine
        self._namespace = namespace
        self._question = Question(dns_port, _QUERY)

    def start(self) -> None:
        """Returns once it is in the background."""
        files = f"--conf-file={self._namespace.folder}/dnsmasq.conf", f"--pid-file={self.daemon.pid_file}"
        self._namespace.run("dnsmasq", *files, *(("--user=root", "--group=") if self._machine.is_rootless else ()))

    def health(self) -> Health:
        """As `Namespace.health`."""
        return self._namespace.health("dnsmasq", self._question)

    @staticmethod
    def fits(line: str) -> bool:
        """Whether dnsmasq would read it as one line."""
        return len(line.encode()) <= _LONGEST_LINE and "\n" not in line

    @classmethod
    def file_of(cls, lines: Sequence[str]) -> str:
        """The text of one of its files. It raises if a line does not fit."""
        if too_long := next((line for line in lines if not cls.fits(line)), None):
            raise NetmusterError(f"dnsmasq cannot read a line of over {_LONGEST_LINE} bytes: {too_long[:60]}...")
        return "".join(f"{line}\n" for line in lines)
