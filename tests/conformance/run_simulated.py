"""The rest of Tempest, against simulated hosts, which cost far less than the lab's."""

from contextlib import closing

import pytest
import yaml

from tests.conformance.selection import SIMULATED
from tests.conformance.tempest_run import QUOTAS, simulated_settings
from tests.support.cloud import Cloud

pytestmark = pytest.mark.timeout(900)


@pytest.mark.parametrize("group", SIMULATED)
def test_tempest(run_group, tmp_path, group):
    with closing(Cloud(tmp_path / "server")) as cloud:
        cloud.start(quotas=QUOTAS)
        auth = yaml.safe_load(cloud.clouds_file.read_text())["clouds"]["netmuster"]["auth"]
        for prefix, length in ("10.200.0.0/16", 26), ("fd00:200::/48", 64):  # For auto-allocated topologies.
            cloud.admin.create("subnetpools", prefixes=[prefix], default_prefixlen=length, shared=True, is_default=True)

        run_group(group, simulated_settings(cloud, auth))
