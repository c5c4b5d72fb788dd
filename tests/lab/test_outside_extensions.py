import re
import subprocess
import sys
from pathlib import Path

import pytest

from netmuster.client.waiting import wait_for
from netmuster.lab.traffic import answered_pings
from tests.support import history, packages, unruly
from tests.support.pages import code_blocks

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
    assert site.agent("host2", "L3 agent")["configurations"]["extensions"] == ["traffic_counters", "address_scopes"]


def install_first_extension(project, folder):
    page = (project / "docs/extensions.md").read_text()
    (folder / "no_mail.py").write_text(code_blocks(page, "python")[0])
    packages.register(code_blocks(page, "toml")[0], folder)


def check_only_mail_is_refused(site):
    with site.telling_callers("outside", 80, 2525):
        assert [port for port in (80, 2525) if site.call("a", "198.18.0.1", port)] == [80]


def test_the_extension_in_the_manual_works(start_site, tmp_path, monkeypatch):
    install_first_extension(PROJECT, tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    site = start_site("[agent]\nextensions = no_mail\n[no_mail]\nport = 2525\n", hosts=1)
    network = site.network()
    site.router(network, gateway=site.public_network())
    site.guest("a", "host1", network)

    check_only_mail_is_refused(site)


def test_the_last_release_s_example_and_manual_still_work(start_site, tmp_path, monkeypatch):
    released = history.unpack(history.RELEASE, tmp_path / "release", "examples", "docs/extensions.md")
    example = released / "examples/traffic-counters"
    install_first_extension(released, example)
    packages.register((example / "pyproject.toml").read_text(), example)
    monkeypatch.setenv("PYTHONPATH", str(example))
    settings = "[DEFAULT]\nservice_plugins = traffic_counters\n[agent]\nextensions = no_mail, traffic_counters\n"
    site = start_site(settings + "[no_mail]\nport = 2525\n[traffic_counters]\ninterval = 0.1\n", hosts=1)
    network = site.network()
    router = site.router(network, gateway=site.public_network())
    site.guest("a", "host1", network)

    counter = site.api.create("traffic_counters", router_id=router["id"], cidr="198.18.0.0/16")
    site.settle()
    assert answered_pings(site.lab, "a", "198.18.0.1", "-s972", count=3) == 3
    site.fault("host1", "kill")
    site.heal("host1")
    assert answered_pings(site.lab, "a", "198.18.0.1", "-s972", count=2) == 2

    expected = {"status": "ACTIVE", "bytes_to": 5000, "bytes_from": 5000}
    wait_for(lambda: expected.items() <= site.api.show("traffic_counters", counter["id"]).items(), "the counts")
    check_only_mail_is_refused(site)
    site.api.delete("traffic_counters", counter["id"])
    site.settle()
    assert "ext-traffic" not in site.out(
        "host1", "ip", "netns", "exec", f"qrouter-{router['id']}", "nft", "list tables"
    )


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
    assert site.namespaces("host1") == []
    assert "10.0.0.1/24" in site.out("host1", "cat", "/run/last-words")
