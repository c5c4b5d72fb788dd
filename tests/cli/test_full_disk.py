import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import requests
import yaml

from netmuster.client.waiting import wait_for
from netmuster.lab.processes import free_port
from tests.support.cloud import BIN, Cloud
from tests.support.http import log_in

pytestmark = pytest.mark.slow

ON_A_SMALL_DISK = 'mount -t tmpfs -o size=8m disk "$0" && head -c 4m /dev/zero > "$0/ballast" && exec "$@"'


def test_a_full_disk_is_an_error_and_loses_nothing(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    serve = [BIN / "netmuster", "serve", "--state-dir", tmp_path, "--bind", address]

    def is_ready():
        with suppress(requests.ConnectionError):
            return requests.get(f"http://{address}/readyz", timeout=30).ok

    with subprocess.Popen(["unshare", "-rm", "sh", "-c", ON_A_SMALL_DISK, tmp_path, *serve]) as server:
        try:
            wait_for(is_ready, "the server")
            disk = Path(f"/proc/{server.pid}/root{tmp_path}")
            auth = yaml.safe_load((disk / "clouds.yaml").read_text())["clouds"]["netmuster"]["auth"]
            admin, kept = log_in(f"http://{address}", **auth), set()
            body = {"networks": [{"description": "x" * 255}] * 50}
            while (reply := admin.request("POST", "/networks", body)).ok:
                kept |= {network["id"] for network in reply.json()["networks"]}

            assert (reply.status_code, "disk is full" in reply.text) == (503, True)
            assert [admin.request("GET", path).status_code for path in ("^/healthz", "^/readyz")] == [503, 503]
            assert {network["id"] for network in admin.get("/networks")} == kept != set()
            (disk / "ballast").unlink()
            admin.create("networks")
            server.send_signal(signal.SIGSTOP)
            for file in disk.glob("netmuster.db*"):
                (tmp_path / file.name).write_bytes(file.read_bytes())
        finally:
            server.kill()

    with closing(sqlite3.connect(tmp_path / "netmuster.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert database.execute("SELECT count(*) FROM networks").fetchone() == (len(kept) + 1,)


@contextmanager
def served_from_a_small_disk(folder, starts=1):
    with closing(Cloud(folder)) as cloud:
        serve = [BIN / "netmuster", "serve", "--state-dir", folder, "--bind", cloud.url.removeprefix("http://")]
        serve = ["sh", "-c", '"$@"; ' * (starts - 1) + 'exec "$@"', "sh", *serve]
        with subprocess.Popen(["unshare", "-rm", "sh", "-c", ON_A_SMALL_DISK, folder, *serve]) as server:
            try:
                cloud.clouds_file = Path(f"/proc/{server.pid}/root{folder}/clouds.yaml")
                wait_for(cloud.clouds_file.exists, "the server")
                yield cloud, cloud.clouds_file.parent
            finally:
                for process in (*psutil.Process(server.pid).children(), server):
                    process.kill()


def fill(disk):
    with (disk / "ballast").open("ab", buffering=0) as ballast, suppress(OSError):
        for _ in range(2048):
            ballast.write(bytes(4096))
    assert shutil.disk_usage(disk).free == 0


def test_failover_goes_on_with_a_full_disk_and_every_check_says_that_it_is_full(tmp_path):
    with served_from_a_small_disk(tmp_path) as (cloud, disk):
        hosts, admin, member = {name: cloud.join(name) for name in "abcd"}, cloud.admin, cloud.member
        gateway = cloud.routers(1)[0]["external_gateway_info"]["network_id"]
        for _ in range(40):
            admin.create("routers", external_gateway_info={"network_id": gateway})
        cloud.await_calm()
        reserve = (disk / "netmuster.db-reserve").stat().st_size

        def owners():
            return {each["host"] for each in admin.get("/placements?resource=router&status=ACTIVE")}

        fill(disk)

        assert "disk is full" in member.refused(503, "POST", "/networks", {"network": {}})["message"]
        for path in ("^/healthz", "^/readyz"):
            assert "disk is full" in cloud.anonymous.refused(503, "GET", path)["message"]
        wait_for(lambda: "disk is full" in str(cloud.status()["faults"]), "the status to say so")
        assert len(member.get("/fwaas/firewall_groups")) == 1

        lost = hosts.pop("a")
        lost.stop()
        for each in hosts.values():
            each.loses(lost, hears=[other for other in hosts.values() if other is not each])
        wait_for(lambda: len(admin.get("/placements?host=b&host=c&host=d&status=ACTIVE")) == 41, "a's routers to move")
        fill(disk)
        hosts["b"].die()
        admin.update("hosts", hosts["b"].id, fenced=True)
        wait_for(lambda: owners() == {"c", "d"}, "b's routers to move")

        assert 0 < (disk / "netmuster.db-reserve").stat().st_size < reserve
        member.refused(503, "POST", "/networks", {"network": {}})
        (disk / "ballast").unlink()
        member.create("networks")
        cloud.anonymous.expect(200, "GET", "^/healthz")
        cloud.anonymous.expect(200, "GET", "^/readyz")
        assert (disk / "netmuster.db-reserve").stat().st_size == reserve


def test_a_server_that_was_killed_starts_again_on_a_full_disk(tmp_path):
    with served_from_a_small_disk(tmp_path, starts=2) as (cloud, disk):
        network = cloud.member.create("networks")
        fill(disk)
        (first,) = psutil.Process(int(disk.parts[2])).children()

        first.kill()
        first.wait(30)

        def health():
            with suppress(requests.ConnectionError):
                return cloud.anonymous.request("GET", "^/healthz").text

        assert "disk is full" in wait_for(health, "the second server")
        assert [each["id"] for each in cloud.member.get("/networks")] == [network["id"]]
        assert (disk / "netmuster.db-reserve").stat().st_size > 0
        (disk / "ballast").unlink()
        cloud.member.create("networks")


def test_a_server_that_stops_keeps_the_room_for_its_next_start(cloud):
    reserve = cloud.folder / "netmuster.db-reserve"
    size = reserve.stat().st_size

    cloud.stop()

    assert reserve.stat().st_size == size > 0
