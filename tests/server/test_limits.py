import socket
from contextlib import ExitStack

import pytest
from websockets.exceptions import ConnectionClosed

from netmuster.model.link import Beat, Refused
from netmuster.server.metering import limits
from tests.support.http import login_body
from tests.support.raw_link import raw_link


def connect(cloud):
    host, port = cloud.url.removeprefix("http://").split(":")
    return socket.create_connection((host, int(port)), timeout=30)


def test_bulk_and_page_sizes(shared_cloud):
    admin = shared_cloud.admin

    assert "1 to 1000" in admin.refused(400, "POST", "/networks", {"networks": [{}] * 1001})["message"]
    assert "0 to 100000" in admin.refused(400, "GET", "/networks?limit=100001")["message"]


def test_a_large_body_is_read_only_for_one_who_has_logged_in(shared_cloud):
    body = b'{"network": {}}'.ljust(limits.SMALL_BODY_BYTES + 1)

    shared_cloud.anonymous.expect(413, "POST", "/v3/auth/tokens", body)
    shared_cloud.anonymous.expect(401, "POST", "/networks", body)
    shared_cloud.admin.expect(201, "POST", "/networks", body)


def test_a_quota_counts_each_project_and_each_member_of_a_bulk(cloud):
    cloud.start(quotas={"quota_network": 70})
    networks = cloud.member.expect(201, "POST", "/networks", {"networks": [{}] * 69})["networks"]

    assert cloud.member.refused(409, "POST", "/networks", {"networks": [{}] * 2})["type"] == "OverQuota"
    cloud.member.create("networks")
    cloud.member.refused(409, "POST", "/networks", {"network": {}})
    cloud.admin.create("networks")
    cloud.member.delete("networks", networks[0]["id"])
    cloud.member.create("networks")


def test_slow_and_silent_clients_delay_nobody_and_are_dropped(cloud, monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_SECONDS", 1)
    head = b"POST /v3/auth/tokens HTTP/1.1\r\nHost: x\r\n"
    with ExitStack() as stack:
        idlers = [stack.enter_context(connect(cloud)) for _ in range(60)]
        for idler, start in zip(idlers, [b"", head, head + b"Content-Length: 9\r\n\r\n{"] * 20, strict=True):
            idler.sendall(start)

        cloud.admin.create("networks")

        assert {idler.makefile("rb").read()[:12] for idler in idlers} == {b"", b"HTTP/1.1 408"}


def test_guessing_a_password_is_slowed_for_that_user_alone(cloud):
    guess = login_body("admin", "wrong", "admin")

    statuses = [cloud.anonymous.request("POST", "/v3/auth/tokens", guess) for _ in range(14)]

    assert [reply.status_code for reply in statuses[:10]] == [401] * 10
    assert statuses[-1].status_code == 429
    assert int(statuses[-1].headers["Retry-After"]) > 0
    assert cloud.member.get("/networks") == []


def test_guessing_join_tokens_is_slowed_and_known_hosts_still_link(cloud):
    known, guesser = cloud.join("known"), cloud.new_host("guesser")

    def guess_often():
        for _ in range(40):
            with raw_link(cloud, guesser, join_secret="wrong") as raw:
                assert isinstance(raw.receive(), Refused)

    with pytest.raises(ConnectionClosed, match="failed joins"):
        guess_often()
    known.die()
    assert known.start().is_running


@pytest.mark.parametrize(
    ("message", "count", "cause"),
    [(b" " * (limits.LINK_MESSAGE_BYTES + 1), 1, "too big|no close frame"), (None, 200, "messages on this link")],
    ids=["size", "rate"],
)
def test_a_host_that_says_too_much_is_cut_off(cloud, monkeypatch, message, count, cause):
    monkeypatch.setattr(limits, "LINK_MESSAGES", (50, 1))
    host = cloud.new_host("loud", token=cloud.admin.create("join_tokens")["token"])

    def flood(raw):
        for _ in range(count):
            raw.socket.send(message) if message else raw.send(Beat())
        while True:
            raw.receive()

    with raw_link(cloud, host) as raw, pytest.raises(ConnectionClosed, match=cause):
        flood(raw)
    assert cloud.join("quiet").is_running
