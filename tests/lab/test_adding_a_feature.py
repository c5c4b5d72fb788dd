"""Follows "Adding a feature" in docs/architecture.md, in a copy of the source."""

import re
import shutil

import pytest

from netmuster.client.waiting import wait_for
from tests.support import packages
from tests.support.pages import PROJECT, code_blocks, write_files

pytestmark = pytest.mark.slow

OUTSIDE = "198.18.0.1"


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    steps = re.search(r"(?ms)^## Adding a feature\n(.*?)(^## |\Z)", (PROJECT / "docs/architecture.md").read_text())[1]
    checkout = tmp_path_factory.mktemp("checkout")
    shutil.copytree(PROJECT / "src", checkout / "src")
    for path in write_files(steps, checkout):
        if path.is_relative_to(checkout / "src") and path.parent.name != "migrations":
            (path.parent / "__init__.py").touch()
    packages.register(*code_blocks(steps, "toml"), checkout / "src")
    return checkout


def test_the_feature_passes_its_test(checkout):
    assert "1 passed" in packages.run_tests(checkout / "tests", checkout / "src")


def test_the_feature_changes_what_packets_do(checkout, start_site, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(checkout / "src"))
    site = start_site("[blocklist]\nverdict = reject\n", hosts=1)
    network = site.network()
    router = site.router(network, gateway=site.public_network())
    site.guest("a", "host1", network)
    site.await_reach("a", OUTSIDE)

    block = site.api.create("blocks", router_id=router["id"], cidr="198.18.0.0/24")
    site.settle()
    assert "Unreachable" in site.run("a", "ping", "-nc1", "-W5", OUTSIDE, check=False).stdout

    site.api.update("blocks", block["id"], cidr="203.0.113.0/24")
    wait_for(lambda: site.reaches("a", OUTSIDE), "the outside to answer again")
    assert "#verdict = drop" in site.out("server", "netmuster", "config", "sample")
