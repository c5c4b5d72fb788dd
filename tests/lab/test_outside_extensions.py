import re
import subprocess
import sys
from pathlib import Path

import pytest

from netmuster.client.waiting import wait_for
from netmuster.lab.traffic import answered_pings
from tests.support import unruly

pytestmark = pytest.mark.slow

PROJECT = Path(__file__).parents[2]


def declare(folder, entry_points):
    (info := folder / "outsider-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: outsider\nVersion: 1\n")
    (info / "entry_points.txt").write_text(entry_points)


def test_the_example_package_counts_a_router_s_traffic(start_site, tmp_path, monkeypatch):
    install = (
        "install",
        "--quiet",
        "--no-deps",
        "--target",
        tmp_path / "packages",
        PROJECT / "examples/traffic-counters",
    )
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "packages"))
    counting = "[agent]\nextensions = traffic_counters\n[traffic_counters]\ninterval = 0.1\n"
    site = start_site({"server": "[DEFAULT]\nservice_plugins = traffic_counters\n", "host2": counting}, hosts=2)
    network = site.network()
    router = site.router(network, gateway=site.public_network(), on="host1")
    site.guest("a", "host1", network)

    counter = site.api.create("traffic_counters", router_id=router["id"], cidr="198.18.0.0/16")
    site.settle()
    assert site.where(router) == "host2"
    assert answered_pings(site.lab, "a", "198.18.0.1", "-s972", count=5) == 5
    site.fault("host2", "kill")
    site.heal("host2")
    assert answered_pings(site.lab, "a", "198.18.0.1", "-s972", count=2) == 2

    expected = {"status": "ACTIVE", "bytes_to": 7000, "bytes_from": 7000}
    wait_for(lambda: expected.items() <= site.api.show("traffic_counters", counter["id"]).items(), "the counts")
    assert site.agent("host2", "L3 agent")["configurations"]["extensions"] == ["traffic_counters"]


def test_the_extension_in_the_manual_works(start_site, tmp_path, monkeypatch):
    code = re.search(r"```python\n(.*?)```", (PROJECT / "docs/extensions.md").read_text(), re.DOTALL)[1]
    (tmp_path / "no_mail.py").write_text(code)
    declare(tmp_path, "[netmuster.agent.l3.extensions]\nno_mail = no_mail:NoMail\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    site = start_site("[agent]\nextensions = no_mail\n[no_mail]\nport = 2525\n", hosts=1)
    network = site.network()
    site.router(network, gateway=site.public_network())
    site.guest("a", "host1", network)

    with site.telling_callers("outside", 80, 2525):
        assert [port for port in (80, 2525) if site.call("a", "198.18.0.1", port)] == [80]


def test_unruly_extensions_stop_nothing_else(start_site, tmp_path, monkeypatch):
    declare(tmp_path, unruly.ENTRY_POINTS)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{PROJECT}")
    site = start_site("[agent]\nextensions = hanging, raising, firewall\n", hosts=1)
    network = site.network()
    router = site.router(network)
    site.guest("a", "host1", network)
    port = site.api.list("ports", device_id=router["id"])[0]
    group = site.api.create("fwaas/firewall_groups", admin_state_up=False, ports=[port["id"]])
    site.settle()

    host = site.host("host1")
    assert host["alive"]
    assert site.reaches("a", "10.0.0.1")
    assert site.api.show("fwaas/firewall_groups", group["id"])["status"] == "DOWN"
    assert re.search("hanging: .* has not returned.*raising: .* out of order", " ".join(host["problems"]))

    site.run("host1", "touch", "/run/behave")
    wait_for(lambda: not site.host("host1")["problems"], "the problems to clear")
    site.evict("host1")
    wait_for(lambda: not site.namespaces("host1"), "the router to go")
    assert "10.0.0.1/24" in site.out("host1", "cat", "/run/last-words")
