"""What docs/settings.md says must change in the files of a real Neutron."""

import pytest

from tests.support.commands import netmuster, refusal

# As a cloud on Open vSwitch has them, once they have been changed.
CHANGED = """
[DEFAULT]
core_plugin = ml2
service_plugins = router,qos,firewall_v2,lbaas,port_forwarding,placement
auth_strategy = keystone
transport_url = rabbit://openstack:secret@controller
bind_port = 9696
interface_driver = openvswitch
l3_ha = true
[database]
connection = postgresql+psycopg2://netmuster:secret@db1:5432,db2:5432/netmuster
[keystone_authtoken]
auth_type = password
auth_url = http://controller:5000
username = neutron
password = secret
[nova]
region_name = RegionOne
[ml2]
extension_drivers = port_security,qos
[agent]
extensions = qos,fwaas_v2
[ovs]
bridge_mappings = provider:br-ex
local_ip = 192.0.2.1
"""
LACKING = {
    "service_plugins = router": "metering trunk segments log vpnaas lbaasv2 ovn-router neutron.services.qos.QoSPlugin",
    "extensions = qos": "fdb fip_qos gateway_ip_qos port_forwarding log",
}


@pytest.fixture
def check(tmp_path):
    def check(text):
        (path := tmp_path / "neutron.conf").write_text(text)
        path.chmod(0o600)
        return netmuster("config", "check", path)

    return check


def test_changed_files_are_accepted_and_what_is_ignored_is_named(check):
    said = check(CHANGED)

    assert "are valid" in said
    for key in "core_plugin", "transport_url", "bind_port", "l3_ha", "[ovs] bridge_mappings", "[ovs] local_ip":
        assert f"{key} is not a setting" in said


@pytest.mark.parametrize(
    ("ours", "neutrons", "named"),
    [
        ("postgresql+psycopg2", "mysql+pymysql", "[database] connection"),
        ("= keystone", "= noauth", "auth_strategy"),
        *((line, f"{line},{name}", f"names {name},") for line, names in LACKING.items() for name in names.split()),
    ],
)
def test_what_must_change_is_named(check, ours, neutrons, named):
    assert named in refusal(check, CHANGED.replace(ours, neutrons))
