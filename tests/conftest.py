import pytest

from tests.support.cloud import Cloud


@pytest.fixture
def cloud(tmp_path):
    """A server of the test's own, with default settings."""
    cloud = Cloud(tmp_path / "server")
    try:
        yield cloud.start()
    finally:
        cloud.close()


@pytest.fixture(scope="module")
def shared_cloud(tmp_path_factory):
    """One server for a whole module, for tables of cases that do not disturb each other."""
    cloud = Cloud(tmp_path_factory.mktemp("server"))
    try:
        yield cloud.start()
    finally:
        cloud.close()
