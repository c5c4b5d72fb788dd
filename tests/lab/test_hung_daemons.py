import psutil
import pytest

from netmuster.client.waiting import wait_for
from tests.support.farm import Farm

pytestmark = pytest.mark.slow


def test_a_daemon_that_hangs_is_reported_and_replaced(start_site):
    with Farm(start_site(hosts=1), ["host1"] * 3) as farm:
        site, api = farm.site, farm.api
        farm.serve("a"), farm.serve("b")
        farm.balance()
        modes = {"ipv6_ra_mode": "slaac", "ipv6_address_mode": "slaac"}
        subnet = api.create("subnets", network_id=farm.network["id"], cidr="fd00::/64", ip_version=6, **modes)
        router = site.router({"subnet": subnet})
        (advertising,), (dhcp,) = (
            api.list("ports", device_id=router["id"]),
            api.list("ports", device_owner="network:dhcp"),
        )
        served = [("lb/pools", farm.pool), ("lb/vips", farm.vip), ("ports", advertising), ("ports", dhcp)]

        def daemons():
            return {pid for program in ("haproxy", "dnsmasq") for pid in site.pids("host1", program)}

        def shown():
            return [api.show(collection, each["id"]) for collection, each in served]

        def note_errors():
            reported.update(it["id"] for it in shown() if "does not answer" in (it["status_description"] or ""))
            return len(reported) == len(served)

        hung, reported = wait_for(lambda: len(found := daemons()) == 3 and found, "one of each"), set()
        for pid in hung:
            psutil.Process(pid).suspend()

        wait_for(note_errors, "each to say that its daemon is silent", interval=0.05)  # Each says so for only 2 s.
        wait_for(lambda: len(daemons() - hung) == 3 == len(daemons()), "new daemons in the place of the old")
        wait_for(lambda: {it["status"] for it in shown()} == {"ACTIVE"}, "each to be ACTIVE again")
        replacements = daemons()
        assert farm.answers() == "aabb"
        site.guest("late", "host1", farm.network)
        wait_for(lambda: "default via fe80" in site.out("late", "ip", "-6", "route"), "an advertisement")
        assert daemons() == replacements

        # A change that meets a hung process must not leave it listening beside the new one.
        (pid,) = site.pids("host1", "haproxy")
        psutil.Process(pid).suspend()
        api.update("lb/members", farm.members["a"]["id"], weight=3)
        wait_for(lambda: (pids := site.pids("host1", "haproxy")) and pid not in pids, "another haproxy")
        site.settle()
        assert farm.answers(count=8) == "aaaaaabb"
