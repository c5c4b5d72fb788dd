import pytest

from netmuster.client.waiting import wait_for
from tests.lab.test_health import await_host, stand_in
from tests.lab.test_outside_extensions import PROJECT, declare
from tests.support import newer

pytestmark = pytest.mark.slow


@pytest.fixture
def site(start_site, tmp_path, monkeypatch):
    declare(tmp_path, newer.ENTRY_POINTS)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{PROJECT}")
    return start_site("[DEFAULT]\nservice_plugins = passes\n[agent]\nextensions = passes\n", hosts=2)


def rename(site, port, name):
    site.api.update("ports", port["id"], name=name)
    site.settle()


def await_status(site, collection, resource, status):
    return wait_for(lambda: (it := site.api.show(collection, resource["id"]))["status"] == status and it, status)


def test_a_required_extension_that_fails_moves_its_router_unless_it_fails_everywhere(site):
    network = site.network()
    router = site.router(network, on="host1")
    site.guest("a", "host1", network)
    (port,) = site.api.list("ports", device_id=router["id"])

    site.run("host1", "touch", "/run/misbehave")
    rename(site, port, "pass")
    wait_for(lambda: site.where(router) == "host2", "the standby to take over")
    site.await_reach("a", "10.0.0.1")
    await_host(site, "host1", "problems", "out of order")

    site.run("host2", "touch", "/run/misbehave")
    rename(site, port, "pass again")
    assert "out of order" in await_status(site, "routers", router, "ERROR")["status_description"]
    site.await_calm()
    assert router["id"] in site.out("server", "netmuster", "status")

    bad = site.api.create("networks")
    for host in ("host1", "host2"):
        stand_in(site, host, "dnsmasq", f'case "$*" in *{bad["id"]}*) echo out of order >&2; exit 1;; esac')
    site.api.create("subnets", network_id=bad["id"], cidr="10.1.0.0/24", ip_version=4)
    wait_for(lambda: site.api.call("GET", "/status")["status"]["broken"] == 2, "the network to be blamed")
    site.await_calm()
    drain = site.run("server", "netmuster", "host", "drain", site.where(bad), check=False)
    assert (drain.returncode, f"Network {bad['id']} could not be moved" in drain.stderr) == (1, True)
    assert site.where(network) != site.where(bad)


def test_what_a_host_does_not_understand_shuts_its_ports_and_no_others(site):
    network, other = site.network(), site.network("10.1.0.0/24")
    router = site.router(network, other)
    site.guest("a", "host1", network)
    address = site.guest("b", "host1", other)
    (port,), guest = (
        site.api.list("ports", device_id=router["id"], network_id=network["id"]),
        site.api.find("ports", "b"),
    )
    rename(site, port, "pass")
    site.await_reach("a", address)

    rename(site, port, "pass tcp")
    assert "Unknown field `$.tcp_port`" in await_status(site, "ports", port, "ERROR")["status_description"]
    assert (site.reaches("a", "10.0.0.1"), site.reaches("b", "10.1.0.1")) == (False, True)
    rename(site, guest, "newer")
    site.fault("host1", "kill")
    site.heal("host1")
    assert "Unknown field `$.novelty`" in await_status(site, "ports", guest, "ERROR")["status_description"]
    assert (site.reaches("a", "10.0.0.1"), site.reaches("b", "10.1.0.1")) == (False, False)
    assert "tcp_port" in " ".join(site.host("host1")["problems"])

    rename(site, port, "pass"), rename(site, guest, "b")
    site.await_reach("a", address)
    site.await_calm()
