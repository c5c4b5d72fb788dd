"""The agent's hold on one network's DHCPv6 server."""

import sys
from typing import ClassVar

from netmuster.extensions import Health, Machine, Question
from netmuster.services.dhcp.agent.dhcpv6 import daemon, guests
from netmuster.services.dhcp.agent.dhcpv6.roster import Roster
from netmuster.services.dhcp.agent.service import Service
from netmuster.services.dhcp.settings import DhcpSettings

_NAME = "dhcpv6"
_QUESTION = Question(daemon.PORT, b"?")


class Dhcpv6Server:
    SILENCE: ClassVar = "Its DHCPv6 server does not answer, and will be replaced."

    def __init__(self, machine: Machine, namespace: str) -> None:
        self.is_needed = False
        self._machine = machine
        self._namespace = namespace
        self._roster = Roster()
        self._has_started_it = False

    def ensure(self, interface: str, service: Service, settings: DhcpSettings) -> None:
        namespace = self._machine.namespace(self._namespace)
        process, text = namespace.daemon(_NAME), self._roster.text(service, settings)
        # One that an earlier agent left may be of another release. It holds nothing that a guest would miss.
        if text is None or not self._has_started_it or self.health() is Health.HUNG:
            process.kill()
        if text is not None:
            namespace.write(guests.FILE, text)  # The server looks for a new one at each request.
            if process.pid is None:
                user = () if self._machine.is_rootless else ("nobody",)
                namespace.run(sys.executable, "-P", "-m", daemon.__name__, interface, str(process.pid_file), *user)
                self._has_started_it = True
        self.is_needed = text is not None

    def health(self) -> Health:
        return self._machine.namespace(self._namespace).health(_NAME, _QUESTION)
