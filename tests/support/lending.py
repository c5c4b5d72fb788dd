"""Lends one running fleet to test after test, for as long as it can be shown to be as it was when it booted."""

import os
import re
import shutil
import sqlite3
from contextlib import ExitStack, closing, contextmanager, suppress

import psutil
import requests

from netmuster.client.api import Refusal
from netmuster.client.waiting import wait_for
from netmuster.lab import machines, processes, wiring
from netmuster.lab.lab import Lab
from netmuster.lab.layout import OUTSIDE, SERVER
from netmuster.model.errors import NetmusterError
from tests.support.lab import Site, check_logs, running_site

# What moves on in a fleet that is well. All else must come back, so a new table is compared without being named here.
_HISTORY = {
    "events",
    "event_changes",
    "live_traces",
    "journal",
    "tasks",
    "quota_counts",
    "sqlite_sequence",
    "secrets",
    "drop_reports",
}
_COUNTERS = {"heartbeat_timestamp", "beats", "changes", "reports", "seen_at", "tailed", "behind", "pulse", "hearing"}
_FLEETS_OWN = {"agents", "agent_memberships", "hosts", "join_tokens", "default-security-group-rules"}
_MOST_DELETED = 60
# Of any other, the server may remember more than it has stored.
_HARMLESS_EVENTS = {"action", "create", "update", "delete", "move"}

_REMOVE_GUESTS = """
for name in $(ls /run/netns | grep ^guest-); do
    ip netns pids $name | xargs -r kill -KILL; ip netns del $name
done
rm -rf /run/guest-*; ip neighbour flush all
"""
_DESCRIBE_MACHINE = """
ip -oneline -details link; ip -oneline address; ip rule; ip route show table all; ip -6 rule; tc qdisc
nft --stateless list ruleset  # Packets that are on their way as a network goes are counted as dropped.
grep -v ' /run/netns ' /proc/mounts; grep -rs . /proc/sys/net/core /proc/sys/net/ipv[46]
find /run ! -type d ! '(' -name '*.json' -size 2c ')'  # An empty record is as good as none.
for process in /proc/[0-9]*; do [ $process = /proc/$$ ] || echo $process; done
"""


def remove_guests(lab):
    """Their ports stay."""
    with lab.changing() as layout:
        for host in layout.hosts:
            lab.machine(host).run("sh", "-c", _REMOVE_GUESTS)
        layout.guests.clear()


class Lender:
    def __init__(self, new_folder):
        self._new_folder, self._idle, self._collections = new_folder, None, None
        self._environment = _environment()
        self.why_not_kept = None  # Of the last fleet that came back.

    def can_lend(self):
        """Not to a test that has changed what its daemons would inherit."""
        return _environment() == self._environment

    @contextmanager
    def lend(self, folder, hosts):
        """Afterwards `folder` holds the logs of the boot and of this loan, and they have no traceback."""
        if self._idle and (len(self._idle.lab.layout.hosts) != hosts or self._idle.news()):
            self.close()
        fleet, self._idle = self._idle or _Fleet(self._new_folder(), hosts), None
        with ExitStack() as ending:
            ending.enter_context(fleet)
            self._collections = self._collections or _collections(fleet.lab.api)
            yield (site := Site(Lab(fleet.lab.layout)))
            self.why_not_kept = "it was given a fault" if site.has_had_a_fault else fleet.reset(self._collections)
            fleet.take_logs(folder)
            check_logs(folder)
            if not self.why_not_kept:
                self._idle = fleet
                ending.pop_all()

    def close(self):
        if fleet := self._idle:
            self._idle = None
            fleet.close()


class _Fleet(ExitStack):
    def __init__(self, folder, hosts):
        super().__init__()
        self._folder = folder
        with ExitStack() as booting:
            self._site = booting.enter_context(running_site(folder, hosts=hosts))
            self.lab, self._api = self._site.lab, self._site.api
            wait_for(self._has_consumed_its_tasks, "the admissions to be stored")
            self._as_booted, self._booted_daemons = self._describe(), self._daemons()
            self._last_event = self._api.list("events")[-1]["id"]
            self._log_sizes = {log: log.stat().st_size for log in folder.glob("*.log")}
            self.push(booting.pop_all())

    def reset(self, collections):
        """Takes away what the test made. Returns why the fleet is not as it booted even so, or None."""
        self.lab.layout = Lab.open(self._folder).layout
        try:
            if news := self.news():
                return news
            self._delete_resources(collections)
            self._site.settle()
            remove_guests(self.lab)
            self._replace_outside()
        except NetmusterError as error:
            return str(error)
        # Twice, since a count that a host reports may be a moment behind. One that is later still costs only a boot.
        if reason := self.news() or (self._differences() and self._differences()):
            return reason
        with self._database() as database:
            database.execute("DELETE FROM event_changes WHERE event_id > ?", [self._last_event])
            database.execute("DELETE FROM events WHERE id > ?", [self._last_event])
        return None

    def news(self):
        """What has befallen it since the boot that no deletion undoes, or None."""
        if (daemons := self._daemons()) != self._booted_daemons:
            return f"its daemons are {daemons}"
        with self._database() as database:
            kinds = {kind for (kind,) in database.execute("SELECT kind FROM events WHERE id > ?", [self._last_event])}
        return f"it has seen {sorted(kinds - _HARMLESS_EVENTS)}" if kinds - _HARMLESS_EVENTS else None

    def take_logs(self, folder):
        """Their writers append, and so go on from where a log is cut."""
        folder.mkdir()
        for log in self._folder.glob("*.log"):
            shutil.copy(log, folder)
            if log in self._log_sizes:
                os.truncate(log, self._log_sizes[log])
            else:
                log.unlink()

    def _has_consumed_its_tasks(self):
        with self._database() as database:
            return database.execute("SELECT last_consumed_id = last_task_id FROM journal").fetchone()[0]

    def _replace_outside(self):
        """It is quicker to replace than to inspect."""
        with self.lab.changing() as layout:
            wiring.uncable(layout.switch, OUTSIDE)
            layout.machines[OUTSIDE].power_off()
            self.lab.power_on(OUTSIDE)

    def _delete_resources(self, collections):
        """In rounds, since what is in use can go only after its user."""
        api = self._api
        left = [(name, each) for name in collections for each in api.list(name, fields="id")]
        if len(left) > _MOST_DELETED:
            raise NetmusterError(f"it is quicker to boot than to delete {len(left)} things")
        while left:
            refused = [(name, each) for name, each in left if not self._delete(name, each["id"])]
            if len(refused) == len(left):
                raise NetmusterError(f"the server keeps {refused}")
            left = refused

    def _delete(self, collection, id):
        try:
            if collection == "routers":
                self._api.update("routers", id, routes=[])
                for port in self._api.list("ports", device_id=id, device_owner="network:router_interface"):
                    self._api.call("PUT", f"/routers/{id}/remove_router_interface", {"port_id": port["id"]})
            self._api.delete(collection, id)
        except Refusal as refusal:
            return refusal.status == 404
        return True

    def _differences(self):
        now = self._describe()
        return "; ".join(
            f"{name} differs in {sorted(now[name] ^ then)}"
            for name, then in self._as_booted.items()
            if now[name] != then
        )

    def _describe(self):
        """Sets of lines, by what they are about."""
        layout = self.lab.layout
        files = (path for path in self._folder.iterdir() if path.suffix != ".log" and path.name[:4] != "lab.")
        described = {
            "the folder": {f"{path.name} {path.is_file() and path.read_text()}" for path in files},
            "the cuts": set(layout.cuts),
            "the database": self._rows(),
        }
        for name in (SERVER, *layout.hosts):
            lines = self.lab.machine(name).run("sh", "-c", _DESCRIBE_MACHINE).replace(" tentative", "")
            described[name] = {line for line in lines.splitlines() if not line.startswith("local fe80:")}
        return described

    def _daemons(self):
        found = {name: processes.process_of(self.lab.layout, name) for name in self.lab.layout.config_files}
        return {f"{name} {it.pid}" for name, it in found.items() if it and _is_running(it)}

    def _rows(self):
        with self._database() as database:
            database.row_factory = sqlite3.Row
            tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
            return {
                f"{table} {row[0]}: {column} = {value}"
                for table in tables - _HISTORY
                for row in database.execute(f"SELECT * FROM {table}")
                for column, value in dict(row).items()
                if column not in _COUNTERS
            }

    @contextmanager
    def _database(self):
        with closing(sqlite3.connect(self._folder / SERVER / "netmuster.db", isolation_level=None)) as database:
            yield database


def _is_running(process):
    with suppress(psutil.NoSuchProcess):  # A test may end while its agent is exiting.
        return process.status() != psutil.STATUS_STOPPED
    return False


def _environment():
    return {name: value for name, value in machines.environment().items() if not name.startswith("PYTEST_")}


def _collections(api):
    """All whose members can be deleted, whichever plugin brings them. Most come before those that they use."""
    paths = requests.get(f"{api.url}/openapi.json", timeout=30).json()["paths"]
    found = (re.fullmatch(r"/v2\.0/([\w/-]+)/\{id\}", path) for path, methods in paths.items() if "delete" in methods)
    return [each[1] for each in found if each and each[1] not in _FLEETS_OWN][::-1]
