"""The server's part in its hosts' return, after a restart or from another server."""

import logging
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import pytest

from netmuster.client.waiting import wait_for
from netmuster.model import link
from netmuster.model.errors import NetmusterError
from netmuster.server.link.presence import Presence
from netmuster.server.transport.addresses import Listener
from tests.support.cloud import Cloud
from tests.support.crowd import copy_member
from tests.support.raw_link import raw_link

QUICK = {"agent_down_time": 0.4, "report_interval": 0.1}


@pytest.mark.slow
def test_a_large_fleet_is_told_its_round_and_a_restarted_server_awaits_it_for_two(cloud):
    host, engine = cloud.join("idle", roles="l2"), cloud.server.database.engine
    host.die()
    cloud.stop()
    copy_member(engine, host.id, 498)
    engine.dispose()
    cloud.start(default={"agent_down_time": 60})

    with raw_link(cloud, host) as raw:
        assert raw.receive().round_seconds == 0
        cloud.join("the last", roles="l2")
        told = wait_for(lambda: getattr(raw.receive(), "round_seconds", 0), "the news of a round")
        deaths = cloud.events("death")
        cloud.stop()
    cloud.hosts[-1].stop()
    started = time.monotonic()
    cloud.start(default=QUICK)

    # PostgreSQL may show the earlier run as present for a moment, and its hosts are not awaited until it is gone.
    wait_for(lambda: "yet to reconnect" in cloud.status()["brake"], "the hosts to be awaited")
    wait_for(lambda: cloud.events("death") != deaths, "the server to give up")
    assert time.monotonic() - started > 2 * told == 8


def test_a_host_outlives_a_missed_turn_however_few_are_awaited():
    awaited = Presence(down_after=5)

    awaited.expect({"idle": 1}, now=0, round_seconds=40)

    assert (awaited.lost(84), awaited.lost(86)) == ({}, {"idle": 1})


def test_a_server_refuses_until_it_is_ready_and_says_so_if_another_took_its_address_meanwhile():
    slow = Listener.bind("127.0.0.1:0")
    host, port = slow.socket.getsockname()
    with slow.socket:
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((host, port))
        with socket.create_server((host, port)), pytest.raises(NetmusterError, match=f"listen on .*:{port}: .*in use"):
            slow.listen()


def address_of(cloud):
    return "127.0.0.1", urlsplit(cloud.url).port


@contextmanager
def upon_return(caplog, action):
    """The server logs a host's return before it commits that, and so just before it writes to the host."""

    class Cue(logging.Handler):
        def handle(self, record):
            if "is alive again" in record.getMessage():
                action()

    caplog.set_level(logging.INFO, "netmuster")
    logging.root.addHandler(cue := Cue())
    try:
        yield
    finally:
        logging.root.removeHandler(cue)


def test_a_host_that_changes_server_as_it_is_written_to_is_not_taken_for_stopped(cloud, caplog):
    (host := cloud.start(default=QUICK).join("a")).die()
    links = []

    def leave():
        wait_for(lambda: links, "the link")[0].socket.close(link.CHANGING_SERVER)

    with upon_return(caplog, leave), raw_link(cloud, host) as raw:
        links.append(raw)
        wait_for(lambda: len(cloud.events("death")) == 2, "the server to miss it")

    assert "silent" in cloud.events("death")[-1]


@pytest.mark.slow
def test_a_stopping_server_does_not_blame_a_host_that_it_was_about_to_write_to(cloud, caplog):
    (host := cloud.join("a")).die()
    deaths, links, stopping = cloud.events("death"), [], []

    def stop():
        stopping.append(pool.submit(cloud.stop))
        wait_for(lambda: links and links[0].socket.close_code, "the server to close the link")

    with ThreadPoolExecutor(1) as pool, socket.create_connection(address_of(cloud)) as slow:
        # While it waits for the rest of this request, a stopping server goes on recording deaths.
        slow.sendall(b"POST /v3/auth/tokens HTTP/1.1\r\nHost: server\r\nContent-Length: 9\r\n\r\n{")
        with upon_return(caplog, stop), raw_link(cloud, host) as raw:
            links.append(raw)
            wait_for(lambda: stopping, "the server to take the host")[0].result()

    assert cloud.start().admin.get(f"/hosts/{host.id}")["alive"]
    assert cloud.events("death") == deaths


def test_a_new_server_can_be_reached_as_soon_as_it_has_written_its_credentials(tmp_path):
    with closing(Cloud(tmp_path)) as cloud, ThreadPoolExecutor(1) as pool, socket.socket() as client:
        starting = pool.submit(cloud.start)
        wait_for(cloud.clouds_file.exists, "the credentials", interval=0.0005)

        assert client.connect_ex(address_of(cloud)) == 0
        starting.result()
