"""Tempest and its Neutron plugin against lab hosts. Not named test_*, since `make conformance` is what runs it."""

import configparser
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.conformance.selection import EXCLUDED, GROUPS
from tests.support.http import log_in
from tests.support.lab import running_site

HERE = Path(__file__).parent
PYTHON = HERE.parents[1] / ".venv-tempest/bin/python"
PASSWORD = "conformance"
# Each member's project has a reader too, as most classes ask for both.
ACCOUNTS = [
    (role, f"{kind}-{n}")
    for n in (1, 2)
    for role, kind in [("admin", "admins"), ("member", "users"), ("reader", "users")]
]

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def workdir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tempest")
    with running_site(folder / "lab", hosts=2) as site:
        auth = yaml.safe_load(site.lab.clouds_file.read_text())["clouds"]["netmuster"]["auth"]
        admin = log_in(site.api.url, **auth)
        public = site.public_network()
        (folder / "accounts.yaml").write_text(yaml.safe_dump(create_accounts(admin)))
        aliases = [each["alias"] for each in admin.get("/extensions")]
        for group in GROUPS:
            config = configparser.ConfigParser()
            config.read_dict(settings(folder, auth, public["id"], aliases))
            # One group uses accounts that exist. The others make theirs, as Tempest may take a reader for a member.
            if group == "agents":
                config["auth"].update(use_dynamic_credentials="false", test_accounts_file=str(folder / "accounts.yaml"))
            with (folder / f"{group}.conf").open("w") as file:
                config.write(file)
        yield folder
        site.settle()
        assert [host["problems"] for host in site.api.list("hosts")] == [[], []]


def create_accounts(admin):
    projects = {name: admin.create("v3/projects", name=name)["id"] for name in {project for _, project in ACCOUNTS}}
    roles = {role["name"]: role["id"] for role in admin.get("/v3/roles")}
    accounts = []
    for role, project in ACCOUNTS:
        user = admin.create("v3/users", name=f"{project}-{role}", password=PASSWORD)
        admin.expect(204, "PUT", f"/v3/projects/{projects[project]}/users/{user['id']}/roles/{roles[role]}")
        accounts.append(
            {
                "username": user["name"],
                "project_name": project,
                "password": PASSWORD,
                "domain_name": "Default",
                "roles": [role],
            }
        )
    return accounts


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


@pytest.mark.parametrize("group", GROUPS)
def test_tempest(workdir, group):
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


def test_every_exclusion_still_excludes_something(workdir):
    excluded = [name for group in GROUPS for name in json.loads((workdir / f"{group}.json").read_text())["excluded"]]

    assert [pattern for pattern in EXCLUDED if not any(re.search(pattern, name) for name in excluded)] == []
