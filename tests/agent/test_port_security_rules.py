import re

from netmuster.agent.ports.port_security import rules
from netmuster.model.wanted import Port

MAC = "02:00:00:00:00:01"


def test_single_addresses_are_in_no_set_of_ranges():
    """On Debian 12's kernel those lose a packet in about one replacement of the table in five, under emulation."""
    sources = {MAC: ("10.0.0.2", "10.0.0.3", "fd00::2", "10.0.0.0/24")}
    port = Port("port", "network", "project", MAC, (), True, "", None, 1, sources=sources)

    ranges = re.findall(r"flags interval; (.*) }", rules({"tap": port}))

    assert ranges == [f'elements = {{ "tap" . {MAC} . 10.0.0.0/24 }}', "", ""]
