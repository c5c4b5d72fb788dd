"""No proxy gets what is meant for this machine."""

import socket
from urllib.parse import urlsplit

import pytest
import requests
import yaml

from netmuster.client.api import Client
from netmuster.extensions.server.accounts import open_session
from netmuster.model.proxies import keep_loopback_direct
from netmuster.model.settings import ServiceAccount


@pytest.fixture
def proxy(monkeypatch):
    """It never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        for name in ("http_proxy", "https_proxy", "all_proxy"):
            monkeypatch.setenv(name, url := f"http://127.0.0.1:{listener.getsockname()[1]}")
        yield url
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_the_clients_and_the_servers_own_calls_go_straight_to_loopback(cloud, proxy, monkeypatch):
    monkeypatch.setenv("OS_CLIENT_CONFIG_FILE", str(cloud.clouds_file))
    monkeypatch.setenv("OS_CLOUD", "netmuster")
    auth = yaml.safe_load(cloud.clouds_file.read_text())["clouds"]["netmuster"]["auth"]

    assert Client.from_environment().list("hosts") == []
    assert Client.from_file(cloud.clouds_file, url=f"http://localhost:{urlsplit(cloud.url).port}").list("hosts") == []
    assert open_session(ServiceAccount(**auth), "[placement]").get_token()


class Unplugged(requests.adapters.HTTPAdapter):
    """Answers with the proxy that it would have used."""

    def send(self, request, proxies, **_):
        raise LookupError(requests.utils.select_proxy(request.url, proxies))


@pytest.mark.parametrize(
    ("host", "is_direct"),
    [("127.9.9.9", True), ("[::1]", True), ("[::ffff:127.0.0.1]", True), ("0.0.0.0", True), ("192.0.2.1", False)],
)
def test_only_other_machines_are_reached_through_the_proxy(proxy, host, is_direct):
    session = requests.Session()
    session.mount("http://", Unplugged())
    keep_loopback_direct(session)

    with pytest.raises(LookupError) as way:
        session.get(f"http://{host}:9696")

    assert way.value.args == (None if is_direct else proxy,)
