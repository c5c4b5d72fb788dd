"""Which of Tempest's tests are run, how many must pass, and why any test among them is left out."""


def _in(package, *names):
    return [f"{package}.{name}" for name in names]


CORE, PLUGIN = "tempest.api.network", "neutron_tempest_plugin.api"

# These modules of tempest.api.network are not chosen, as each is wholly about a feature that netmuster lacks:
# test_security_groups and its negative twin, admin.test_routers_dvr, admin.test_metering_extensions,
# test_service_providers and test_subnetpools_extensions.

# How many pass and how many are excluded, and where they are from.
GROUPS = {
    "agents": (
        (22, 0),
        _in(
            CORE,
            "admin.test_dhcp_agent_scheduler",
            "test_agent_management_negative",
            "test_extensions",
            "test_versions",
        )
        + _in(
            PLUGIN, "admin.test_agent_management", "admin.test_l3_agent_scheduler", "admin.test_agent_availability_zone"
        )
        + _in(PLUGIN, "test_availability_zones", "test_extensions"),
    ),
    "resources": (
        (169, 15),
        _in(CORE, "test_networks", "test_networks_negative", "test_ports", "admin.test_ports", "test_dhcp_ipv6")
        + _in(CORE, "test_extra_dhcp_options", "test_tags", "test_routers", "test_routers_negative")
        + _in(CORE, "admin.test_routers", "admin.test_routers_negative")
        + _in(CORE, "admin.test_external_network_extension", "admin.test_external_networks_negative")
        + _in(CORE, "test_floating_ips", "test_floating_ips_negative", "admin.test_floating_ips_admin_actions"),
    ),
    "search": (
        (38, 0),
        _in(PLUGIN, "test_networks.NetworksSearchCriteriaTest", "test_subnets.SubnetsSearchCriteriaTest")
        + _in(PLUGIN, "test_ports.PortsSearchCriteriaTest", "test_routers.RoutersSearchCriteriaTest"),
    ),
    "port-security": (
        (17, 2),
        _in(CORE, "test_allowed_address_pair")
        + _in(PLUGIN, "test_extension_driver_port_security")
        + _in(PLUGIN, "admin.test_extension_driver_port_security_admin")
        + _in(PLUGIN, "admin.test_shared_network_extension.AllowedAddressPairSharedNetworkTest"),
    ),
    "firewall": ((10, 0), ["neutron_tempest_plugin.fwaas.api.test_fwaasv2_extensions"]),
    "qos": ((97, 24), _in(PLUGIN, "test_qos", "test_qos_negative")),
}

EXCLUDED = {
    r"\.test_create_port_with_no_securitygroups$": "needs security groups",
    r"\.test_update_port_with_(two_)?security_groups?_and_extra_attributes$": "needs security groups",
    r"\.test_port_sec_update_(pass|port_failed)$": "needs security groups",
    r"\.test_(create_port|list_ports|update_port)_binding_ext_attr$": "needs Nova, to name a hypervisor",
    r"\.DvrRoutersNegativeTest\.": "needs DVR",
    r"\.TagsExtTest\.": "needs subnet pools",
    r"\.RbacSharedQosPoliciesTest\.": "needs RBAC policies",
    r"\.QosMinimumPpsRule": "needs packet-rate rules",
}
