"""Neutron's settings. The timers are its defaults; where there was a choice, it is the one that favours Neutron."""

from netmuster.lab.layout import SERVER, underlay_address

_BROKER = f"rabbit://guest:guest@{underlay_address(SERVER)}:5672/"


def server(folder, environment, mechanism_drivers):
    return f"""
[DEFAULT]
core_plugin = ml2
service_plugins = router
auth_strategy = noauth
bind_host = 127.0.0.1
api_paste_config = {environment}/etc/neutron/api-paste.ini
transport_url = {_BROKER}
state_path = {folder}
notify_nova_on_port_status_changes = false
notify_nova_on_port_data_changes = false
allow_automatic_l3agent_failover = true
[database]
connection = mysql+pymysql://neutron:neutron@127.0.0.1/neutron
[oslo_concurrency]
lock_path = {folder}/locks
[quotas]
quota_network = -1
quota_subnet = -1
quota_port = -1
quota_router = -1
[ml2]
type_drivers = flat,vxlan
tenant_network_types = vxlan
mechanism_drivers = {mechanism_drivers}
[ml2_type_vxlan]
vni_ranges = 1:2000
[experimental]
linuxbridge = true
"""


def agents(folder, host):
    """With no rootwrap, security groups or metadata proxy, and more privsep threads than cores."""
    return f"""
[DEFAULT]
host = {host}
transport_url = {_BROKER}
state_path = {folder}
interface_driver = linuxbridge
enable_metadata_proxy = false
[agent]
root_helper = env
[privsep]
thread_pool_size = 64
[oslo_concurrency]
lock_path = {folder}/locks
[experimental]
linuxbridge = true
[vxlan]
local_ip = {underlay_address(host)}
l2_population = true
[securitygroup]
enable_security_group = false
firewall_driver = noop
"""
