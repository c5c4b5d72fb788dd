"""Random work and random faults in the lab, then an audit. Not named test_*, since `make soak` is what runs it."""

import os
import random
import time
from collections import Counter
from contextlib import suppress

import pytest

from netmuster.client.api import Refusal
from netmuster.client.waiting import TimedOut, wait_for
from netmuster.lab.faults import KINDS
from tests.soak import audit
from tests.soak.work import Work
from tests.support.lab import running_site

SECONDS, SEED = int(os.environ.get("SOAK_SECONDS", "600")), int(os.environ.get("SOAK_SEED", "1"))
HOSTS = ["host1", "host2", "host3", "host4"]
# One server and one agent meet no fault but a freeze, or a restart would hide their leaks.
SURVIVORS = ["server", "host4"]
FAULTS = [
    *((host, kind) for host in HOSTS[:3] for kind in KINDS),
    *((name, "freeze") for name in (*SURVIVORS, "server2")),
    *(("server2", kind) for kind in ("kill", "power-off")),
    ("database", "power-off"),
]


def churn(site, work, rng, seconds, tally):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        name, kind = rng.choice(FAULTS)
        for is_broken in (True, False):
            if is_broken:
                site.fault(name, kind)
            else:
                site.restart(name)
            api, until = (
                site.lab.api_of("server2" if name == "server" else "server"),
                time.monotonic() + rng.uniform(1, 6),
            )
            while time.monotonic() < until:
                try:
                    work.step(api)
                    tally["accepted"] += 1
                except Refusal as refusal:
                    assert refusal.status < 500 or refusal.status == 503, refusal  # noqa: PT017
                    tally["refused"] += 1
                time.sleep(0.03)
        for server in ("server", "server2"):
            site.lab.wait_for_server(server)
        tally["faults"] += 1


def await_agreement(site):
    site.await_calm()
    site.settle()
    with suppress(TimedOut):
        wait_for(lambda: not audit.differences(site, HOSTS), "the kernels to match", 45, 0.5)
    differences = audit.differences(site, HOSTS)
    assert not differences, "\n".join(differences)


@pytest.mark.timeout(SECONDS + 600)
def test_soak(tmp_path):
    rng, tally, readings = random.Random(SEED), Counter(), []
    (settings := tmp_path / "soak.conf").write_text("[DEFAULT]\nsilent_host_time = 4\njournal_length = 50\n")
    with running_site(tmp_path / "lab", hosts=len(HOSTS), servers=2, config_files=[settings]) as site:
        work = Work(site.public_network(), HOSTS, rng)
        for share in (0.25, 0.75):  # The first part fills the caches, and gives the figures to compare with.
            churn(site, work, rng, SECONDS * share, tally)
            await_agreement(site)
            work.clear(site.api)
            await_agreement(site)
            readings.append(audit.sizes(site, SURVIVORS, HOSTS))

        print(f"\nSeed {SEED}: {dict(tally)}")
        early, late = readings
        for name in (name for name in late if early[name] or late[name]):
            print(f"{name:36}{early[name]:8}{late[name]:8}")
        assert tally["accepted"] > tally["faults"] > 0
        assert [name for name in late if late[name] > audit.allowed(name, early[name])] == []
