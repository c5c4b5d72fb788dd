import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest
import requests
import yaml

from netmuster.client.waiting import wait_for
from netmuster.lab.processes import free_port
from tests.support.cloud import daemon, run_program
from tests.support.http import log_in
from tests.support.packages import register

pytestmark = pytest.mark.slow

HANGING_ADD_ON = """
import threading
from netmuster.extensions.server import Publisher, ServicePlugin

def never_return(tx, row):
    threading.Event().wait()

def plugin(settings):
    return ServicePlugin("hanging", publishers=[Publisher("hanging", "networks", never_return)])
"""


@contextmanager
def serving(folder, *arguments):
    address = f"127.0.0.1:{free_port()}"

    def is_healthy():
        with suppress(requests.ConnectionError):
            return requests.get(f"http://{address}/healthz", timeout=30).ok

    with daemon("serve", "--state-dir", folder, "--bind", address, *arguments) as process:
        wait_for(is_healthy, "the server")
        auth = yaml.safe_load((folder / "clouds.yaml").read_text())["clouds"]["netmuster"]["auth"]
        yield process, log_in(auth["auth_url"].removesuffix("/v3"), **auth)


def complaint(folder, *arguments, bind="127.0.0.1:0"):
    result = run_program("netmuster", "serve", "--state-dir", folder, "--bind", bind, *arguments)
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


def test_a_server_stops_though_an_add_on_hangs_and_says_where(tmp_path, monkeypatch, capfd):
    (tmp_path / "hanging.py").write_text(HANGING_ADD_ON)
    register('[project.entry-points."netmuster.service_plugins"]\nhanging = "hanging:plugin"', tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (settings := tmp_path / "a.conf").write_text("[DEFAULT]\nservice_plugins = hanging")
    with serving(tmp_path / "state", "--config-file", settings) as (process, admin):
        network = admin.create("networks")
        wait_for(lambda: "Publishing hanging" in admin.request("GET", "/status").text, "it to be named")

        process.terminate()

        assert process.wait(120) == 1
    assert "in never_return" in capfd.readouterr().err
    with serving(tmp_path / "state") as (process, admin):
        assert admin.request("GET", f"/networks/{network['id']}").ok
        process.terminate()
        assert process.wait(120) == 0


def test_a_killed_server_has_every_write_that_it_acknowledged(tmp_path):
    acknowledged = []

    def write():
        with suppress(requests.RequestException):
            while True:
                acknowledged.append(admin.create("ports", network_id=network["id"]))

    with ThreadPoolExecutor(4) as pool, serving(tmp_path) as (_, admin):
        network, _ = admin.network_with_subnet("10.0.0.0/16")
        writers = [pool.submit(write) for _ in range(4)]
        wait_for(lambda: len(acknowledged) >= 60, "some writes")
    for writer in writers:
        writer.result()

    with serving(tmp_path) as (process, admin):
        kept = admin.get("/ports")
        assert [port for port in acknowledged if port not in kept] == []
        assert admin.create("ports", network_id=network["id"])["fixed_ips"] not in [port["fixed_ips"] for port in kept]
        assert "Another netmuster server" in complaint(tmp_path)
        process.terminate()
        assert process.wait(30) == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[MIDONET]\ntunnel_protocol = geneve", "tunnel_protocol"),
        ("[DEFAULT]\nservice_plugins = nothing", "service_plugins"),
        ("[database]\nconnection = sqlite:///{folder}/absent/n.db", "absent"),
        (None, "n.conf"),
    ],
)
def test_bad_settings(tmp_path, text, cause):
    if text:
        (tmp_path / "n.conf").write_text(text.format(folder=tmp_path))

    assert cause in complaint(tmp_path, "--config-file", tmp_path / "n.conf")


def test_bad_addresses(tmp_path):
    for bind in "9696", "::1", "http://127.0.0.1:9696":
        assert "HOST:PORT" in complaint(tmp_path, bind=bind)
    twice = f"127.0.0.1:{free_port()}"
    assert f"{twice} twice" in complaint(tmp_path, "--bind", twice, bind=twice)
    assert "--advertise" in complaint(tmp_path, "--advertise", "junk")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in complaint(tmp_path, bind=f"127.0.0.1:{taken.getsockname()[1]}")


def test_bad_state_folders(tmp_path):
    (tmp_path / "netmuster.db").write_text("Not a database. " * 100)

    assert "not a database" in complaint(tmp_path)
    assert "is not a folder" in complaint(tmp_path / "netmuster.db")
