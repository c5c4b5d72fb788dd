from datetime import datetime

import pytest

from netmuster.client.waiting import wait_for

pytestmark = pytest.mark.slow


def test_a_fence_ends_with_a_freeze_and_statuses_follow_a_power_cut(start_site):
    site = start_site("[DEFAULT]\nagent_down_time = 60\n", hosts=2)
    site.api.update("hosts", site.host("host2")["id"], cordoned=True)
    router = site.router(site.network(), gateway=site.public_network())

    def last_beat(host):
        return datetime.fromisoformat(site.agent(host, "L3 agent")["heartbeat_timestamp"]).timestamp()

    def statuses():
        return {site.api.show("routers", router["id"])["status"], *(it["status"] for it in site.api.list("ports"))}

    site.fault("host1", "freeze")
    site.api.update("hosts", site.host("host1")["id"], fenced=True)
    wait_for(lambda: last_beat("host2") > last_beat("host1") + 2, "host1 to miss some beats")
    assert statuses() == {"ACTIVE"}
    site.heal("host1")
    wait_for(lambda: (it := site.host("host1"))["healthy"] and not it["fenced"], "the fence to end")

    site.fault("host1", "power-off")
    wait_for(lambda: statuses() == {"DOWN"}, "the statuses to go down")
    site.heal("host1")
    wait_for(lambda: statuses() == {"ACTIVE"}, "the statuses to come back")
