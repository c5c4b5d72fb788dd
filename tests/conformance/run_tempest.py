"""Tempest and its Neutron plugin against lab hosts. Not named test_*, since `make conformance` is what runs it."""

import pytest
import yaml

from tests.conformance.selection import IN_THE_LAB
from tests.conformance.tempest_run import QUOTAS, settings, write_ini
from tests.support.http import log_in
from tests.support.lab import running_site

PASSWORD = "conformance"
# Each member's project has a reader too, as most classes ask for both.
ACCOUNTS = [
    (role, f"{kind}-{n}")
    for n in (1, 2)
    for role, kind in [("admin", "admins"), ("member", "users"), ("reader", "users")]
]

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def sections(workdir):
    quotas = write_ini(workdir / "quotas.conf", {"quotas": QUOTAS})
    with running_site(workdir / "lab", hosts=2, config_files=[quotas]) as site:
        auth = yaml.safe_load(site.lab.clouds_file.read_text())["clouds"]["netmuster"]["auth"]
        admin = log_in(site.api.url, **auth)
        public = site.public_network()
        (workdir / "accounts.yaml").write_text(yaml.safe_dump(create_accounts(admin)))
        aliases = [each["alias"] for each in admin.get("/extensions")]
        yield settings(auth, public["id"], aliases)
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


@pytest.fixture(scope="module")
def workdir(tmp_path_factory):
    return tmp_path_factory.mktemp("tempest")


@pytest.mark.parametrize("group", IN_THE_LAB)
def test_tempest(workdir, sections, run_group, group):
    # One group uses accounts that exist. The others make theirs, as Tempest may take a reader for a member.
    existing = {"use_dynamic_credentials": False, "test_accounts_file": workdir / "accounts.yaml"}

    run_group(group, sections | {"auth": sections["auth"] | (existing if group == "agents" else {})})
