"""Tempest's settings, and how its own Python is called."""

import configparser
import json
import os
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
PYTHON = HERE.parents[1] / ".venv-tempest/bin/python"

# Some tests make members until a project's default quota is used up.
QUOTAS = {"quota_rbac_policy": 10, "quota_security_group": 30, "quota_security_group_rule": 200}


def settings(auth, public_id, aliases):
    return {
        "auth": {
            "admin_username": auth["username"],
            "admin_password": auth["password"],
            "admin_project_name": auth["project_name"],
            "admin_domain_name": "Default",
        },
        "identity": {"uri_v3": auth["auth_url"], "region": "RegionOne"},
        "service_available": {"neutron": True} | dict.fromkeys(["nova", "glance", "cinder", "swift", "horizon"], False),
        "network": {
            "public_network_id": public_id,
            "floating_network_name": "public",
            "build_timeout": 20,
            "default_network": "1.0.0.0/16,2.0.0.0/16",  # Only ever a subnet pool's prefixes.
        },
        "network-feature-enabled": {"ipv6_subnet_attributes": True, "api_extensions": ",".join(aliases)},
        "neutron_plugin_options": {
            "agent_availability_zone": "nova",
            "create_shared_resources": True,
            "available_type_drivers": "flat,local,vlan,vxlan",
            "provider_vlans": "public",
        },
    }


def simulated_settings(cloud, auth):
    """Gives the cloud two simulated hosts and a public network first."""
    for name in "ab":
        cloud.join(name)
    external = {"name": "public", "router:external": True}
    public, _ = cloud.admin.network_with_subnet("172.16.0.0/16", external, enable_dhcp=False)
    return settings(auth, public["id"], [each["alias"] for each in cloud.admin.get("/extensions")])


def write_ini(path, sections):
    config = configparser.ConfigParser()
    config.optionxform = str  # Some of the names have capitals.
    config.read_dict(sections)
    with path.open("w") as file:
        config.write(file)
    return path


def call_runner(folder, sections, verb, names):
    files = {
        "DEFAULT": {"log_dir": folder, "log_file": "tempest.log", "use_stderr": False},
        "oslo_concurrency": {"lock_path": folder / "locks"},
    }
    config, out = write_ini(folder / "tempest.conf", files | sections), folder / "out.json"
    environment = os.environ | {"TEMPEST_CONFIG_DIR": str(folder), "TEMPEST_CONFIG": config.name}
    command = [PYTHON, "-P", "-Wignore", HERE / "runner.py", verb, out, *names]
    subprocess.run(command, env=environment, cwd=folder, check=True)
    return json.loads(out.read_text())
