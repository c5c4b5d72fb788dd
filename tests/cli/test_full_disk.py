import signal
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import pytest
import requests
import yaml

from netmuster.client.waiting import wait_for
from netmuster.lab.processes import free_port
from tests.support.cloud import BIN
from tests.support.http import log_in

pytestmark = pytest.mark.slow

ON_A_SMALL_DISK = 'mount -t tmpfs -o size=8m disk "$0" && head -c 5m /dev/zero > "$0/ballast" && exec "$@"'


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
