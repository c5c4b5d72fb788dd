"""Where each of Tempest's tests is run, or why it is not. A pattern is searched for in a test's full name."""

import re
from typing import NamedTuple

CORE, PLUGIN = COUNTED = "tempest.api.network", "neutron_tempest_plugin.api"
BESIDE = ("neutron_tempest_plugin.fwaas.api",)  # Run, but not among the total.
TOTAL, TARGET = 1016, 750


class LeftOut(NamedTuple):
    count: int  # So that a pattern cannot come to hide more than it was written for.
    reason: str
    patterns: list[str]


def _in(package, names):
    """Patterns for whole modules or classes."""
    return [f"^{re.escape(f'{package}.{name}.')}" for name in names.split()]


def _tests(names):
    return [rf"\.test_{name}$" for name in names.split()]


# The first that matches has the test.
GROUPS = {
    "agents": _in(CORE, "admin.test_dhcp_agent_scheduler test_agent_management_negative test_extensions test_versions")
    + _in(PLUGIN, "admin.test_agent_management admin.test_l3_agent_scheduler admin.test_agent_availability_zone")
    + _in(PLUGIN, "test_availability_zones test_extensions"),
    # These leave address groups behind. Keystone deletes their projects all the same; the built-in identity refuses.
    "address-groups": _in(PLUGIN, "test_address_groups"),
    "security-groups": _in(CORE, "test_security_groups test_security_groups_negative test_allowed_address_pair")
    + _in(PLUGIN, "test_extension_driver_port_security admin.test_extension_driver_port_security_admin")
    + _in(PLUGIN, "admin.test_shared_network_extension.AllowedAddressPairSharedNetworkTest"),
    "resources": [
        f"^{re.escape(CORE)}",
        r"\.(Networks|Subnets|Ports|Routers)SearchCriteriaTest\.",
        *_in(PLUGIN, "test_port_forwardings"),
    ],
    "qos": _in(PLUGIN, "test_qos test_qos_negative"),
    "firewall": _in(*BESIDE, "test_fwaasv2_extensions"),
    "rest": [""],
}
IN_THE_LAB = ["resources", "security-groups", "qos", "firewall", "agents"]
WITH_KEYSTONE = ["agents", "address-groups"]
SIMULATED = ["rest"]

LEFT_OUT = [
    # Extensions that netmuster lacks.
    LeftOut(52, "Trunks", [r"\.test_trunk(_details|_negative)?\.", r"\.Tag(Filter)?TrunkTestJSON\."]),
    LeftOut(27, "Metering", [r"\.test_metering_"]),
    LeftOut(15, "Flavors", _in(PLUGIN, "test_flavors_extensions admin.test_routers_flavors")),
    LeftOut(14, "Packet-rate rules", [r"\.QosMinimumPpsRule", *_tests("port_resource_request_min_bw_and_min_pps")]),
    LeftOut(11, "Distributed routers", [r"\.DvrRouters", r"\.RoutersTestDVR\."]),
    LeftOut(11, "Private VLANs", [r"\.test_pvlan_extension"]),
    LeftOut(10, "Several gateways on one router", [r"\.ExternalGWMultihomingRoutersTest\."]),
    LeftOut(10, "OVN's BGP", [r"\.test_ovn_bgp"]),
    LeftOut(9, "EVPN", [r"\.test_evpn"]),
    LeftOut(8, "Segment ranges in the API; they are settings", _in(PLUGIN, "admin.test_network_segment_range")),
    LeftOut(7, "NDP proxies", [r"\.test_ndp_proxy"]),
    LeftOut(6, "Packet logging", [r"\.admin\.test_logging"]),
    LeftOut(1, "A port's own DNS domain", _tests("create_update_port_with_dns_domain")),
    LeftOut(4, "Local IPs", _in(PLUGIN, "test_local_ip")),
    LeftOut(3, "Conntrack helpers", _in(PLUGIN, "test_conntrack_helper")),
    LeftOut(3, "Choosing a floating IP's router", [r"\.IndirectFloatingIPsNegativeTestJSON\."]),
    LeftOut(
        2,
        "Subnets' service types",
        [r"\.SubnetServiceTypeTestJSON\.", *_tests("update_subnet_service_types_bumps_revisions")],
    ),
    LeftOut(2, "Trusted ports, for SR-IOV", _tests("port_create_with_trusted_attr_set port_set_trusted_attr")),
    LeftOut(1, "Floating IPs through a router's interface", _in(PLUGIN, "test_router_interface_fip")),
    LeftOut(1, "A list of floating IP pools", _tests("create_floatingip_from_specific_pool")),
    LeftOut(1, "Regenerating a port's MAC", _tests("regenerate_mac_address")),
    LeftOut(1, "Networks of several segments", _tests("segment_with_timestamp")),
    # Where netmuster differs on purpose.
    LeftOut(
        1,
        "It looks for the network that Neutron's VRRP runs on; standbys here need none",
        _tests("delete_ha_router_keeps_ha_network_segment_data"),
    ),
    LeftOut(
        1,
        "It wants 404 for a change to an address group that the caller can see; all that is only shared gives 403",
        _tests("regular_client_blocked_from_updating_shared_address_group"),
    ),
    LeftOut(
        1,
        "A member filters by provider attributes, and so would learn what only administrators are shown",
        _tests("list_network_filter_provider_attributes"),
    ),
    # Where Tempest cannot run it.
    LeftOut(
        6, "It needs Nova, to name a hypervisor", [r"\.test_(create_port|list_ports|update_port)_binding_ext_attr$"]
    ),
    LeftOut(
        2,
        "It always skips itself",
        _tests(
            "project_create_subnetpool_associate_shared_address_scope port_resource_request_no_provider_net_conflict"
        ),
    ),
]


def is_counted(name):
    return name.startswith(COUNTED)


def group_of(name):
    """None for one that is left out."""
    if any(re.search(pattern, name) for it in LEFT_OUT for pattern in it.patterns):
        return None
    return next(group for group, patterns in GROUPS.items() if any(re.search(each, name) for each in patterns))
