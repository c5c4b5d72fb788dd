"""How hosts come back to a server that has gone, having told them how long the whole fleet needs for that."""

import asyncio
import logging
import re
from contextlib import AsyncExitStack
from dataclasses import replace

import pytest
import uvloop
from websockets.asyncio.server import serve

from netmuster.agent.runtime.identity import Contact, Identity
from netmuster.lab.processes import free_port
from netmuster.lab.simulated import SimulatedHost, simulated_settings
from netmuster.model import link

AGES = 10**9  # A round so long that no turn comes during a test.


class Fleet(AsyncExitStack):
    """Real links, to a server that only welcomes them."""

    def __init__(self, round_seconds, others=()):
        super().__init__()
        self._port, self.tries, self.linked = free_port(), {}, set()
        self.url = f"http://127.0.0.1:{self._port}"
        self._welcome = link.Welcome(1, 2, (self.url, *others) if others else (), round_seconds=round_seconds)

    async def open(self):
        self._server = await self.enter_async_context(serve(self._greet, "127.0.0.1", self._port))

    async def lose_the_server(self):
        self.tries = dict.fromkeys(self.tries, 0)
        self.linked.clear()
        self._server.close()
        await self._server.wait_closed()

    async def add(self, name, holds_work=False):
        settings = simulated_settings(name, "nova", "192.0.2.1")
        host = SimulatedHost(settings, "192.0.2.1", [], Identity.new(), Contact((self.url,), None), None).link
        host.report(replace(host.latest, holds_work=holds_work))

        async def count():
            self.tries[name] = self.tries.get(name, 0) + 1

        host.before_trying, host.on_welcome = count, lambda: self.linked.add(name)
        self.callback(asyncio.create_task(host.run()).cancel)
        await until(lambda: name in self.linked)

    async def _greet(self, host):
        await host.send(link.encode(link.Challenge(b"nonce")))
        await host.recv()
        await host.send(link.encode(self._welcome))
        await host.wait_closed()


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


def run(story, round_seconds, others=()):
    async def main():
        async with Fleet(round_seconds, others) as fleet:
            await fleet.open()
            await story(fleet)

    uvloop.run(main())


@pytest.fixture
def turns(caplog):
    """Gives the waits that hosts have announced."""
    caplog.set_level(logging.INFO, "netmuster")
    return lambda: list(map(int, re.findall(r"turn to try again is in (\d+) s", caplog.text)))


def test_hosts_without_work_spread_over_the_round_once_they_are_refused_and_one_with_work_never_waits(turns):
    idle = [f"idle{n}" for n in range(12)]

    async def story(fleet):
        for name in idle:
            await fleet.add(name)
        await fleet.add("busy", holds_work=True)

        await fleet.lose_the_server()
        await until(lambda: len(turns()) == len(idle) and fleet.tries["busy"] > 2)

        assert [fleet.tries[name] for name in idle] == [1] * len(idle)  # Its link might only have broken.

    run(story, AGES)

    assert len(turns()) == len(idle)
    assert AGES / 10 < max(turns()) - min(turns()) < max(turns()) <= AGES


def test_a_host_that_misses_a_turn_takes_the_next(turns):
    async def story(fleet):
        await fleet.add("idle")
        await fleet.lose_the_server()
        await until(lambda: len(turns()) == 2)

        await fleet.open()

        await until(lambda: "idle" in fleet.linked)

    run(story, 0.2)


@pytest.mark.slow
def test_a_host_tries_every_server_before_it_waits(turns, caplog):
    others = [f"http://127.0.0.1:{free_port()}" for _ in range(3)]

    async def story(fleet):
        await fleet.add("idle")
        await fleet.lose_the_server()

        await until(turns)

        assert sorted(re.findall(r"No link to (\S+):", caplog.text)) == sorted([fleet.url, *others])
        assert fleet.tries["idle"] == len(others)

    run(story, AGES, others)


def test_a_host_that_is_told_of_no_round_takes_no_turns(turns):
    async def story(fleet):
        await fleet.add("idle")
        await fleet.lose_the_server()

        await until(lambda: fleet.tries["idle"] > 2)

    run(story, 0)

    assert turns() == []
