import pytest

from tests.openstack.stack import running_stack


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    with running_stack(tmp_path_factory.mktemp("openstack")) as stack:
        stack.public = stack.site.public_network()
        yield stack
