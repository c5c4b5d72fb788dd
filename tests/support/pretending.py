"""Has a simulated host report what a real one might."""

import dataclasses

from msgspec.structs import replace

from netmuster.model.link import Failure
from netmuster.model.wanted import Port


def alter_reports(cloud, host, alter):
    simulated = host.simulated
    simulated.report = lambda: alter(type(simulated).report(simulated))

    async def send():
        simulated.link.report(simulated.report())

    cloud.call(send())


def say(cloud, host, **facts):
    """From now on its facts have these."""
    alter_reports(cloud, host, lambda it: dataclasses.replace(it, facts=replace(it.facts, **facts)))


def join_as_real(cloud, name, admit=True):
    host = cloud.new_host(name, token=cloud.admin.create("join_tokens", admit=admit)["token"])
    alter_reports(cloud, host, lambda it: dataclasses.replace(it, facts=replace(it.facts, is_simulated=False)))
    return host.start()


def fail(cloud, host, *work, as_standby=True, extension=None):
    """From now on it fails to build these, and only these."""
    ids = {each["id"] for each in work}

    def alter(report):
        ports = [it for it in host.wanted(Port).values() if it.work_id in ids and (as_standby or not it.standby_for)]
        failed = {id for port in ports for id in (port.id, port.work_id)}
        statuses = {
            key: replace(status, state="ERROR", reason="out of order") if status.id in failed else status
            for key, status in report.statuses.items()
        }
        failures = tuple(Failure(id, f"{id}: out of order", extension) for id in sorted(ids & failed))
        return dataclasses.replace(report, statuses=statuses, facts=replace(report.facts, failures=failures))

    alter_reports(cloud, host, alter)
