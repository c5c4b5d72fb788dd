"""How a large fleet comes back to a restarted server. Here two hosts make one, with rounds of over an hour."""

import socket
import time
from urllib.parse import urlsplit

import pytest

from netmuster.agent.runtime import link
from netmuster.agent.runtime.identity import Contact
from netmuster.agent.runtime.link import HostLink
from netmuster.client.waiting import wait_for
from netmuster.lab.processes import free_port
from netmuster.model.errors import NetmusterError
from netmuster.server.app import server
from netmuster.server.link import feed, presence
from netmuster.server.transport import websocket
from netmuster.server.transport.addresses import Listener

ROUND_SECONDS = 4000


@pytest.fixture
def pauses(monkeypatch):
    """By host, each that it chose. A long one is cut short, so that the host does come back."""
    chosen, choose = {}, HostLink._pause

    def note(it):
        it._turn = (time.monotonic() / ROUND_SECONDS + 0.5) % 1
        chosen.setdefault(it.latest.facts.name, []).append(pause := choose(it))
        return min(pause, 0.05)

    monkeypatch.setattr(HostLink, "_pause", note)
    monkeypatch.setattr(feed, "_CROWD_STEP", 2)
    monkeypatch.setattr(feed, "LINKING_SECONDS", ROUND_SECONDS / 2)
    return chosen


def test_a_host_without_work_waits_its_turn_once_it_is_refused_and_one_with_work_never(cloud, pauses):
    cloud.join("idle", roles="l2")  # First, so that it learns of the round only when the fleet has grown.
    cloud.join("busy")
    network, _ = cloud.admin.network_with_subnet()
    cloud.admin.create("ports", {"network_id": network["id"], "binding:host_id": "idle"})
    cloud.settle()

    cloud.stop()
    wait_for(lambda: len(pauses) == 2 and min(map(len, pauses.values())) > 2, "both to be refused twice")
    cloud.start().settle()

    assert pauses["idle"][0] < 1  # Its link may only have broken.
    assert pauses["idle"][1:3] == pytest.approx([ROUND_SECONDS / 2] * 2, abs=10)
    assert max(pauses["busy"]) <= 3


def test_a_host_outlives_a_missed_turn_however_few_are_awaited():
    awaited = presence.Presence(down_after=5)

    awaited.expect({"idle": 1}, now=0, round_seconds=40)

    assert (awaited.lost(84), awaited.lost(86)) == ({}, {"idle": 1})


def test_a_restarted_server_awaits_its_hosts_for_the_round_that_it_told_them(cloud, pauses, monkeypatch):
    hosts = [cloud.join(name, roles="l2") for name in ("idle", "other")]
    cloud.stop()
    for host in hosts:
        host.stop()
    looks, lost = [], presence.Presence.lost
    monkeypatch.setattr(presence.Presence, "lost", lambda it, now: looks.append(now) or lost(it, now + ROUND_SECONDS))

    cloud.start()
    wait_for(lambda: len(looks) > 10, "the server to look for its hosts a round from now")

    assert cloud.events("death") == []
    assert "yet to reconnect" in cloud.status()["brake"]


def test_a_host_tries_every_server_before_it_waits(cloud, pauses, monkeypatch):
    cloud.join("other", roles="l2")
    host = cloud.join("idle", roles="l2")
    dialled, dial = [], link._dial
    monkeypatch.setattr(link, "_dial", lambda uri: dialled.append(uri) or dial(uri))
    host.simulated.link.contact = Contact(tuple(f"http://127.0.0.1:{free_port()}" for _ in range(6)), None)

    cloud.stop()
    wait_for(lambda: max(pauses.get("idle", [0])) > 3, "it to wait its turn")

    assert [pause > 3 for pause in pauses["idle"][1:7]] == [False] * 5 + [True]
    own = [uri for uri in dialled if cloud.url.removeprefix("http") not in uri]  # The other host dials too.
    assert len(set(own[:6])) == 6


def test_a_small_fleet_takes_no_turns(cloud, pauses):
    cloud.join("idle", roles="l2")

    cloud.stop()
    wait_for(lambda: len(pauses.get("idle", ())) > 2, "it to be refused twice")

    assert max(pauses["idle"]) <= 3


def test_a_server_refuses_until_it_is_ready_and_says_so_if_another_took_its_address_meanwhile():
    slow = Listener.bind("127.0.0.1:0")
    host, port = slow.socket.getsockname()
    with slow.socket:
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((host, port))
        with socket.create_server((host, port)), pytest.raises(NetmusterError, match=f"listen on .*:{port}: .*in use"):
            slow.listen()


def test_a_stopping_server_does_not_blame_a_host_that_it_was_just_writing_to(cloud, monkeypatch):
    feeds, blamed, attach, shut = [], [], feed.Feed.attach, websocket._LongWay.shutdown
    monkeypatch.setattr(feed.Feed, "attach", lambda it, session: feeds.append(it) or attach(it, session))
    monkeypatch.setattr(websocket._LongWay, "shutdown", lambda it: feeds[0].announce(("http://news",)) or shut(it))
    monkeypatch.setattr(presence.Presence, "closed", lambda _, host_id, connection: blamed.append(host_id))
    cloud.join("a")

    cloud.stop()

    assert blamed == []


def test_a_new_server_can_be_reached_as_soon_as_it_has_written_its_credentials(cloud, monkeypatch):
    cloud.stop()
    cloud.clouds_file.unlink()
    answers, provide = [], server.provide_clouds_file

    def knock_after(*arguments, **options):
        provide(*arguments, **options)
        with socket.socket() as client:
            answers.append(client.connect_ex(("127.0.0.1", urlsplit(cloud.url).port)))

    monkeypatch.setattr(server, "provide_clouds_file", knock_after)

    cloud.start()

    assert answers == [0]
