"""An auth URL with no /v3, as deployment tools write it."""

import openstack
import pytest
import yaml
from keystoneauth1.exceptions import NotFound
from keystoneauth1.identity import Token
from keystoneauth1.session import Session

from netmuster.client.api import Client
from netmuster.extensions.server.accounts import open_session
from netmuster.model.settings import ServiceAccount
from tests.support.cloud import run_program


@pytest.fixture(scope="module")
def auth(shared_cloud):
    written = yaml.safe_load(shared_cloud.clouds_file.read_text())["clouds"]["netmuster"]["auth"]
    return written | {"auth_url": shared_cloud.url}


@pytest.mark.parametrize("end", ["", "/", "/v3/"])
def test_openstacksdk_finds_both_apis(shared_cloud, auth, end):
    bare = auth | {"auth_url": shared_cloud.url + end}
    with openstack.connect(load_envvars=False, load_yaml_config=False, auth=bare) as sdk:
        assert list(sdk.network.networks()) == []
        assert {user.name for user in sdk.identity.users()} == {"admin", "demo"}


def test_a_project_may_go_by_its_id_as_in_a_downloaded_clouds_file(shared_cloud, auth):
    by_id = {key: value for key, value in auth.items() if not key.startswith("project")}
    account = ServiceAccount(auth_type="password", project_id=shared_cloud.admin.project_id, **by_id)

    assert open_session(account, "").get_project_id() == shared_cloud.admin.project_id


@pytest.mark.parametrize("auth_type", ["password", "v3password"])
def test_the_servers_own_accounts(shared_cloud, auth, auth_type):
    session = open_session(ServiceAccount(auth_type=auth_type, **auth), "")

    assert Client(session).list("networks") == []


@pytest.mark.slow
@pytest.mark.parametrize("command", ["netmuster host list", "openstack network list", "neutron net-list"])
def test_the_command_lines(auth, tmp_path, command):
    (clouds := tmp_path / "clouds.yaml").write_text(yaml.safe_dump({"clouds": {"netmuster": {"auth": auth}}}))

    done = run_program(*command.split(), clouds=clouds)

    assert done.returncode == 0, done.stderr


def test_a_login_that_names_no_domain_is_told_to_add_the_version(shared_cloud):
    session = Session(Token(shared_cloud.url, shared_cloud.admin.token, project_id=shared_cloud.admin.project_id))

    with pytest.raises(NotFound, match=f"{shared_cloud.url}/v3"):
        session.get_token()


def test_the_root_lists_the_identity_api_only_to_those_who_have_yet_to_log_in(shared_cloud):
    anonymous, go = shared_cloud.anonymous, {"User-Agent": "Terraform/1.11 gophercloud/v2.8.0"}

    assert [it["id"] for it in anonymous.get("^/")] == ["v2.0", "v3.14"]
    assert anonymous.expect(200, "GET", "^/", headers=go) == {"versions": {"values": anonymous.get("^/")}}
    for headers in {}, go:
        assert [it["id"] for it in shared_cloud.admin.expect(200, "GET", "^/", headers=headers)["versions"]] == ["v2.0"]
