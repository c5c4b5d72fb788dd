"""The stock client's identity commands."""

import json
import subprocess
import sys

import pytest
import yaml

from tests.support.cloud import run_program

pytestmark = pytest.mark.slow

# All in one process, since each start of the client takes seconds.
_DRIVER = """
import contextlib, io, json, sys
from openstackclient.shell import OpenStackShell
outcomes = []
for command in sys.argv[1:]:
    with contextlib.redirect_stdout(said := io.StringIO()), contextlib.redirect_stderr(said):
        outcomes.append([OpenStackShell().run(command.split()), said.getvalue()])
print(json.dumps(outcomes))
"""
NAMES = "-f value -c Name"


def tell(story, clouds_file):
    """Each command has all that it prints; or after a "?" one line of that, or after a "!" a part of its refusal."""
    environment = {"OS_CLIENT_CONFIG_FILE": str(clouds_file), "OS_CLOUD": "netmuster"}
    commands = [command.lstrip("!?") for command, _ in story]

    done = subprocess.run([sys.executable, "-c", _DRIVER, *commands], env=environment, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    for (command, expected), (status, said) in zip(story, json.loads(done.stdout), strict=True):
        if command.startswith("!"):
            assert (status, expected in said) == (1, True), f"{command}: {said}"
        elif command.startswith("?"):
            assert (status, expected in said.splitlines()) == (0, True), f"{command}: {said}"
        else:
            assert (status, said.split()) == (0, expected.split()), f"{command}: {said}"


def test_projects_users_roles_and_tokens(cloud):
    member = cloud.member
    story = [
        ("project create --domain default --tag scratch --immutable --property team=red p -f value -c team", "red"),
        (f"project list --tags scratch {NAMES}", "p"),
        (f"project list --not-tags-any scratch --limit 1 --sort name {NAMES}", "admin demo"),
        ("!project delete p", "immutable"),
        ("project set --no-immutable p", ""),
        ("project set --disable --tag more --description d p", ""),
        (f"project list --disabled --tags more,scratch {NAMES}", "p"),
        ("project show --parents --children --domain default p -f value -c name", "p"),
        ("!project create --parent demo child", "parent_id"),
        ("user create --project p --password x --disable --ignore-password-expiry u -f value -c name", "u"),
        (f"user list --disabled {NAMES}", "u"),
        ("!user set --enable-multi-factor-auth u", "multi_factor_auth_enabled"),
        ("user set --enable --email u@example.com u", ""),
        ("role add --user u --project p --user-domain default member", ""),
        ("role assignment list --user u --effective --names -f value -c Role", "member reader"),
        (f"user list --project p {NAMES}", "u"),
        (f"project list --user u {NAMES}", "p"),
        (f"role list {NAMES}", "admin member reader service"),
        ("role remove --user u --project p member", ""),
        ("user delete u", ""),
        ("project delete p", ""),
        (f"token revoke {member.token}", ""),
    ]

    tell(story, cloud.clouds_file)

    member.refused(401, "GET", "/networks")


def test_application_credentials(cloud, tmp_path):
    create, clouds = "application credential create", tmp_path / "ci.yaml"
    rules = '[{"service":"network","method":"GET","path":"/**"}]'
    story = [
        (f"{create} ci --secret s --description d -f value -c Secret", "s"),
        (f"{create} spare --role reader --expiration 2999-01-01T00:00:00 --unrestricted -f value -c Name", "spare"),
        (f"{create} ruled --access-rules {rules} -f value -c Name", "ruled"),
        ("access rule list -f value -c Path", "/**"),
        ("application credential delete ruled", ""),
        ("application credential show spare -f value -c Unrestricted", "True"),
        ("application credential delete spare", ""),
        (f"application credential list --user admin {NAMES}", "ci"),
    ]
    tell(story, cloud.clouds_file)
    auth = {"auth_url": f"{cloud.url}/v3", "application_credential_name": "ci", "application_credential_secret": "s"}
    auth |= {"username": "admin", "user_domain_name": "Default"}
    clouds.write_text(yaml.safe_dump({"clouds": {"netmuster": {"auth_type": "v3applicationcredential", "auth": auth}}}))
    cloud.join("only")

    tell([("network create made -f value -c name", "made"), (f"!{create} more", "restricted")], clouds)
    assert "only" in run_program("netmuster", "host", "list", clouds=clouds).stdout
