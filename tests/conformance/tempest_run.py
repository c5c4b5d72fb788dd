"""Runs one group of Tempest's tests, and holds it to its counts."""

import configparser
import json
import os
import subprocess
from pathlib import Path

from tests.conformance.selection import EXCLUDED, GROUPS

HERE = Path(__file__).parent
PYTHON = HERE.parents[1] / ".venv-tempest/bin/python"


def settings(folder, auth, public_id, aliases):
    return {
        "DEFAULT": {"log_dir": folder, "log_file": "tempest.log", "use_stderr": False},
        "oslo_concurrency": {"lock_path": folder / "locks"},
        "auth": {
            "admin_username": auth["username"],
            "admin_password": auth["password"],
            "admin_project_name": auth["project_name"],
            "admin_domain_name": "Default",
        },
        "identity": {"uri_v3": auth["auth_url"], "region": "RegionOne"},
        "service_available": {"neutron": True} | dict.fromkeys(["nova", "glance", "cinder", "swift", "horizon"], False),
        "network": {"public_network_id": public_id, "floating_network_name": "public", "build_timeout": 20},
        "network-feature-enabled": {"ipv6_subnet_attributes": True, "api_extensions": ",".join(aliases)},
        "neutron_plugin_options": {"agent_availability_zone": "nova", "create_shared_resources": True},
    }


def run_group(group, workdir, sections):
    config = configparser.ConfigParser()
    config.read_dict(sections)
    with (workdir / f"{group}.conf").open("w") as file:
        config.write(file)
    (expected, excluded), names = GROUPS[group]
    environment = os.environ | {"TEMPEST_CONFIG_DIR": str(workdir), "TEMPEST_CONFIG": f"{group}.conf"}
    results = workdir / f"{group}.json"

    subprocess.run(
        [PYTHON, "-P", "-Wignore", HERE / "runner.py", results, "|".join(EXCLUDED), *names],
        env=environment,
        cwd=workdir,
        check=True,
    )

    outcome = json.loads(results.read_text())
    print(f"\n{group}: {len(outcome['passed'])} of {outcome['chosen']} pass; {len(outcome['excluded'])} excluded")
    assert not outcome["failed"], "\n".join(f"{name}\n{trace}" for name, trace in outcome["failed"].items())
    assert outcome["skipped"] == {}
    assert len(outcome["passed"]) == outcome["chosen"] == expected
    assert len(outcome["excluded"]) == excluded
