from contextlib import closing

import pytest

from netmuster.server.failover.supervisor import Supervisor
from tests.support.cloud import Cloud


class LargeFleet:
    """A real database, and a clock by which it takes a tenth of a second to read the members."""

    def __init__(self, database):
        self._database, self.now = database, 0.0

    async def sleep(self, seconds):
        self.now += seconds

    async def write(self, work, **options):
        def slowly(tx):
            sqlite = tx.connection.connection.dbapi_connection
            sqlite.set_trace_callback(self._pay_for)
            try:
                return work(tx)
            finally:
                sqlite.set_trace_callback(None)

        return await self._database.write(slowly, **options)

    def _pay_for(self, statement):
        self.now += 0.1 * ("JOIN tunnel_zone_hosts" in statement)


def test_a_few_rulings_follow_at_once_and_a_stream_takes_a_tenth_of_the_writer(tmp_path):
    with closing(Cloud(tmp_path)) as cloud:
        database, ended_at = cloud.start().server.database, []
        fleet, registry = LargeFleet(database), cloud.call(database.read(lambda tx: tx.registry))
        supervisor = Supervisor(registry.scheduler, registry.settings, lambda: fleet.now, fleet.sleep)

        for _ in range(100):
            supervisor.ask()
            cloud.call(supervisor.cycle(fleet, awaited=0))
            ended_at.append(fleet.now)

    assert ended_at[:5] == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.5])
    assert ended_at[99] - ended_at[49] == pytest.approx(50)
