import re

import pytest

from netmuster.client.waiting import wait_for
from tests.lab.test_outside_extensions import PROJECT, declare
from tests.lab.test_qos import attach, shaped
from tests.support import barriers

pytestmark = pytest.mark.slow

SERVER = "[DEFAULT]\nservice_plugins = barriers, qos\n"
OUTSIDE = "198.18.0.1"


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    declare(tmp_path, barriers.ENTRY_POINTS)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{PROJECT}")


def test_an_add_on_from_its_first_packet_to_its_removal(start_site, tmp_path):
    host = "[agent]\nextensions = barriers, lamp, qos\n"
    site = start_site({"server": SERVER, "host1": host}, hosts=1)
    network = site.network()
    router = site.router(network, gateway=site.public_network())
    site.guest("a", "host1", network)
    attach(site, "ports", "a", bandwidth_limit=[{"max_kbps": 20_000}])
    guest, (interface,) = site.api.find("ports", "a"), site.api.list("ports", device_owner="network:router_interface")
    for port in (guest, interface):
        site.api.update("ports", port["id"], name="barred")
    site.settle()

    def restart(name, settings):
        site.fault(name, "kill")
        (tmp_path / f"{name}.ini").write_text(settings)
        site.heal(name)

    def tables():
        listed = site.out("host1", "sh", "-c", f"nft list tables; ip netns exec qrouter-{router['id']} nft list tables")
        return re.findall(r"table (\w+ (?:ext-barriers|lamp))", listed)

    def open_ports():
        site.await_reach("a", OUTSIDE)
        return [port for port in (80, barriers.PORT) if site.call("a", OUTSIDE, port)]

    with site.telling_callers("outside", 80, barriers.PORT):
        assert open_ports() == [80]
        assert sorted(tables()) == ["bridge ext-barriers", "inet ext-barriers", "inet lamp"]
        assert shaped(site, "host1")

        restart("host1", host + "[barriers]\ndriver = nothing\n")
        wait_for(lambda: tables() == ["inet lamp"], "the earlier driver's tables to go")
        assert open_ports() == [80, barriers.PORT]
        assert re.search(rf"tap{guest['id'][:11]}\S* +DOWN", site.out("host1", "cat", "/run/cleaned-l2"))
        assert re.search(rf"qr-{interface['id'][:11]}.*NO-CARRIER", site.out("host1", "cat", "/run/cleaned-l3"))

        restart("host1", host)
        assert open_ports() == [80]
        site.run("host1", "rm", "/run/cleaned-l2")
        with site.pinging("a", OUTSIDE) as lost:
            restart("host1", host)
        assert (lost, open_ports(), "cleaned-l2" in site.out("host1", "ls", "/run")) == ([], [80], False)

        # In the worst order: the package goes first, but for the builder.
        entry_points = tmp_path / "outsider-1.dist-info/entry_points.txt"
        entry_points.write_text(re.sub(r"(?m)^barriers = .*", "", barriers.ENTRY_POINTS))
        restart("host1", "[agent]\nextensions =\n")
        restart("server", "")
        wait_for(lambda: not tables() and not shaped(site, "host1"), "all that the add-ons made to go")
        assert "lamp" not in site.out("host1", "ls", "/run")
        assert not site.reaches("a", "10.0.0.1")

        assert guest["id"] in site.out("server", "netmuster", "addon", "remove", "barriers", "--dry-run")
        site.run("server", "netmuster", "addon", "remove", "barriers", "--open-ports")
        assert open_ports() == [80, barriers.PORT]
    site.await_calm()


def test_a_host_is_healthy_once_work_that_fails_everywhere_has_left_it(start_site):
    site = start_site(SERVER + "[agent]\nextensions = barriers\n", hosts=2)
    router = site.router(site.network(enable_dhcp=False))
    (port,) = site.api.list("ports", device_id=router["id"])
    site.await_calm()
    for host in ("host1", "host2"):
        site.run(host, "touch", "/run/misbehave")
    site.api.update("ports", port["id"], name="barred")
    wait_for(lambda: site.api.call("GET", "/status")["status"]["broken"], "the router to be blamed")

    site.api.call("PUT", f"/routers/{router['id']}/remove_router_interface", {"port_id": port["id"]})
    site.api.delete("routers", router["id"])
    site.settle()

    wait_for(lambda: all(host["healthy"] for host in site.api.list("hosts")), "the hosts to be healthy")
    wait_for(lambda: not site.namespaces("host1") + site.namespaces("host2"), "the router to go")
