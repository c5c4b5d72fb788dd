import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from netmuster.client.waiting import wait_for
from netmuster.lab.processes import free_port
from tests.support.cloud import daemon
from tests.support.http import log_in

pytestmark = pytest.mark.slow

DOWN_SECONDS = 5


def test_a_saturated_server_takes_no_host_for_dead(tmp_path):
    url, clouds = f"http://127.0.0.1:{free_port()}", tmp_path / "clouds.yaml"
    with daemon("serve", "--state-dir", tmp_path, "--bind", url.removeprefix("http://")):
        wait_for(clouds.exists, "the server")
        api = log_in(url, **yaml.safe_load(clouds.read_text())["clouds"]["netmuster"]["auth"])
        with daemon("simulate", "--hosts", 170, "--roles", "l2,dhcp", clouds=clouds) as fleet:
            assert "linked" in fleet.stdout.readline()
            end = time.monotonic() + 3 * DOWN_SECONDS

            def hammer(_):
                while time.monotonic() < end:
                    api.network_with_subnet()
                    assert len(api.get("/agents")) > 500

            with ThreadPoolExecutor(12) as clients:
                list(clients.map(hammer, range(12)))

            assert api.get("/events?kind=death&kind=move&kind=brake") == []
