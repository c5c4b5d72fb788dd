"""No test can depend on an earlier one, or be hurt by it, through a fleet that both were lent."""

import pytest

from tests.support.lab import check_logs

pytestmark = pytest.mark.slow


def test_a_borrower_finds_nothing_of_the_last_and_answers_for_its_own_tracebacks(lender, tmp_path):
    with lender.lend(tmp_path / "first", hosts=1) as site:
        machine, events, network = site.lab.machine("host1"), site.api.list("events"), site.network()
        site.router(network, gateway=site.public_network())
        site.guest("alice", "host1", network)
        site.run("outside", "ip", "route", "add", "10.0.0.0/24", "dev", "eth0")

    assert lender.why_not_kept is None
    assert network["id"] in (tmp_path / "first/server.log").read_text()
    with pytest.raises(AssertionError, match="Traceback"), lender.lend(tmp_path / "second", hosts=1) as site:  # noqa: PT012
        found = {
            "machine": site.lab.machine("host1"),
            "events": site.api.list("events"),
            "left": [*site.api.list("networks"), *site.lab.layout.guests, *site.out("host1", "ip", "netns").split()],
            "routes": site.out("outside", "ip", "route", "show", "10.0.0.0/24"),
        }
        with site.lab.layout.path("host1.log").open("a") as log:
            log.write("Traceback\n")

    assert found == {"machine": machine, "events": events, "left": [], "routes": ""}
    assert network["id"] not in (tmp_path / "second/server.log").read_text()
    assert not machine.is_on


def test_a_log_fails_with_its_tracebacks_and_their_records_alone(tmp_path):
    first = 'ERROR GET failed\nTraceback (most recent call last):\n  File "a.py"\n    a - b\nTypeError: None'
    second = 'ERROR PUT failed\nTraceback (most recent call last):\n  File "b.py"\nKeyError: 1'
    (tmp_path / "server.log").write_text(f"INFO quiet\n{first}\nINFO quiet\n{second}\nINFO quiet\n")

    with pytest.raises(AssertionError) as failure:
        check_logs(tmp_path)

    assert str(failure.value) == f"server.log: {first}\nserver.log: {second}"


def test_a_fleet_that_was_changed_in_any_way_is_not_lent_again(lender, tmp_path):
    changes = {
        "mtu 1234": "ip link set dev lo mtu 1234",
        "192.0.2.0/24": "ip route add blackhole 192.0.2.0/24",
        "table ip stray": "nft add table ip stray",
        "pfifo": "tc qdisc add dev eth1 root pfifo",
        "ip_default_ttl": "echo 9 > /proc/sys/net/ipv4/ip_default_ttl",
        "/run/stray": "touch /run/stray",
        " /mnt ": "mount -t tmpfs tmpfs /mnt",
        "'/proc/": "setsid --fork sleep 600 >/dev/null 2>&1",
    }
    with lender.lend(tmp_path / "lab", hosts=1) as site:
        site.run("host1", "sh", "-ec", "\n".join(changes.values()))
        site.api.update("agents", site.agent("host1", "L3 agent")["id"], description="touched")
        site.lab.layout.path("host1.lab.conf").write_text("# rewritten")

    assert [sign for sign in (*changes, "touched", "rewritten") if sign not in lender.why_not_kept] == []
    assert not site.lab.layout.switch.is_on


def test_nor_is_one_that_was_put_back_after_something_that_the_server_may_remember(lender, tmp_path):
    with lender.lend(tmp_path / "lab", hosts=1) as site:
        for cordoned in (True, False):
            site.api.update("hosts", site.host("host1")["id"], cordoned=cordoned)

    assert "cordon" in lender.why_not_kept


def test_a_test_that_changes_the_environment_boots_its_own(lender, monkeypatch):
    assert lender.can_lend()

    monkeypatch.setenv("TZ", "Pacific/Chatham")

    assert not lender.can_lend()
