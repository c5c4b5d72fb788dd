from unittest import mock

from netmuster.agent.ports import port_security
from netmuster.agent.ports.port_security import PortSecurity

MAC = "02:00:00:00:00:01"


def test_single_addresses_are_in_no_set_of_ranges():
    """On Debian 12's kernel, a new element of such a set is missing for an instant after its transaction."""
    sources = {MAC: ("10.0.0.2", "10.0.0.3", "fd00::2", "10.0.0.0/24")}

    sets = PortSecurity().change([], {"port": ("tap", sources)}).sets

    ranges = [each.elements for each in sets.values() if "flags interval" in each.declaration]
    assert ranges == [{f'"tap" . {MAC} . 10.0.0.0/24'}, set(), set()]


def test_a_change_reads_only_its_own_ports_addresses_and_leaves_no_trace():
    security, fresh = PortSecurity(), PortSecurity()
    ports = {f"port{n}": (f"tap{n}", {MAC: (f"10.0.0.{n}",)}) for n in range(9)}
    security.change([], ports)
    ports["heir"] = ports.pop("port0")

    with mock.patch.object(port_security, "ip_network", wraps=port_security.ip_network) as parsed:
        table = security.change(["heir", "port0"], {"heir": ports["heir"]})

    assert parsed.call_count == 2  # The address, and the link-local one.
    assert table == fresh.change([], ports)
    assert security.change(ports, {}) is None
