import asyncio

import pytest

from netmuster.model.settings import Settings
from netmuster.server.failover import supervisor


class Clocks:
    """Stands for time, and for a database whose every ruling takes a tenth of a second."""

    now = 0.0

    def monotonic(self):
        return self.now

    async def sleep(self, seconds):
        self.now += seconds

    async def write(self, work, is_urgent):
        self.now += 0.1
        return None, 0.1, False


def test_a_few_rulings_follow_at_once_and_a_stream_takes_a_tenth_of_the_writer(monkeypatch):
    clocks, judge, ended_at = Clocks(), supervisor.Supervisor(None, Settings()), []
    monkeypatch.setattr(supervisor, "time", clocks)
    monkeypatch.setattr(supervisor, "asyncio", clocks)

    async def stream():
        for _ in range(100):
            judge.ask()
            await judge.cycle(clocks, awaited=0)
            ended_at.append(clocks.now)

    asyncio.run(stream())

    assert ended_at[:5] == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.5])
    assert ended_at[99] - ended_at[49] == pytest.approx(50)
