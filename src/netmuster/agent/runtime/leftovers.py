"""Undoes what an earlier run's add-ons left: those that are no longer loaded, and drivers that have been swapped.

Nothing is undone while a port that requires the extension still passes traffic.
"""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.linux.namespace import LinuxNamespace
from netmuster.agent.linux.nft import Tables, listed_tables
from netmuster.agent.runtime.extensions import Extensions
from netmuster.agent.runtime.host import Host
from netmuster.agent.runtime.roles import BUILDERS, builder_names, load_builder
from netmuster.extensions.agent.manager import L2AgentExtensionManager, L3AgentExtensionManager
from netmuster.extensions.agent.role import HostBuilder, Role
from netmuster.extensions.agent.runner import Runner
from netmuster.extensions.agent.subjects import Subject
from netmuster.model.entries import installed
from netmuster.model.files import replace_whole
from netmuster.model.link import Failure
from netmuster.model.names import stem
from netmuster.model.wanted import Port

log = logging.getLogger(__name__)
_MANAGERS = {each.group: each for each in (L2AgentExtensionManager, L3AgentExtensionManager)}
_PREFIX = " ext-"


class _Addon(NamedTuple):
    """Something that has run on this machine since it booted."""

    group: str
    name: str
    driver: str | None = None


class _Table(NamedTuple):
    name: str
    holder: Tables | LinuxNamespace
    work_id: str = ""


class Leftovers:
    def __init__(self, host: Host, machine: LinuxMachine, extensions: Extensions, record: Path) -> None:
        """Make it before any extension has started. `record` lasts until a reboot, as all that they build does."""
        self._host, self._machine, self._extensions, self._record = host, machine, extensions, record
        self._managers = {(manager.group, name): manager for manager in extensions.managers for name in manager.loaded}
        present = {_Addon(*key, manager.driver_names.get(key[1])) for key, manager in self._managers.items()}
        present.update(_Addon(BUILDERS, name) for name in builder_names(host.settings))
        self._on_record, self._lock = present.copy(), threading.Lock()
        with suppress(FileNotFoundError):
            self._on_record |= msgspec.json.decode(record.read_bytes(), type=set[_Addon])
        replace_whole(record, msgspec.json.encode(self._on_record))
        self._former = self._on_record - present
        self._unretired = self._former.copy()
        self._tables = list(self._inherited_tables())
        self._on_progress: Callable[[], None] = lambda: None
        self._runners: dict[str, Runner] = {}
        for each in self._former:
            if each[:2] in self._managers:
                extensions.shut_again(each.name)

    def start_extensions(self, on_progress: Callable[[], None]) -> None:
        """One with a new driver starts later, when the earlier driver has cleaned up."""
        self._on_progress, waiting = on_progress, {each[:2] for each in self._former}
        for manager in self._extensions.managers:
            manager.start(on_progress, [name for name in manager.loaded if (manager.group, name) not in waiting])

    def sweep(self) -> None:
        """Once the host is built, and the extensions have been fed."""
        for each in [it for it in self._unretired if self._may_retire(it)]:
            self._unretired.remove(each)
            job = f"clean_up of the driver {each.driver}" if each.driver else "clean_up"
            self._runner(each.name).put((job, each.group), partial(self._retire, each, self._subjects(each.group)))
        for table in [it for it in self._tables if self._may_drop(it)]:
            self._tables.remove(table)
            if table.name in table.holder.inherited:
                self._runner("").put((f"deleting {table.name}", table.work_id), partial(self._drop, table))

    def failures(self) -> Iterator[Failure]:
        for name, runner in self._runners.items():
            progress = runner.progress()
            for reason in filter(None, {progress.stall, *progress.failures.values()}):
                yield Failure("", f"extension {name}: {reason}" if name else reason, name or None)

    def _inherited_tables(self) -> Iterator[_Table]:
        # The first release did not mark its tables.
        unmarked = {f"bridge{_PREFIX}{name}" for name in installed(L2AgentExtensionManager.group)}
        own = {name for name, is_marked in listed_tables().items() if is_marked or name in unmarked}
        has_lost_builder = any(each.group == BUILDERS for each in self._former)
        for name in own:
            if _PREFIX in name or (has_lost_builder and " netmuster" not in name):
                self._machine.tables.inherited.add(name)
                yield _Table(name, self._machine.tables)
        for namespace in map(self._machine.namespace, self._machine.namespaces("")):
            work_id = namespace.name.partition("-")[2]
            yield from (_Table(name, namespace, work_id) for name in namespace.inherited if _PREFIX in name)

    def _may_retire(self, addon: _Addon) -> bool:
        # One name may be that of an L2 and an L3 extension, of which only one is going.
        is_own = {
            L2AgentExtensionManager.group: lambda port: port.work_id is None,
            L3AgentExtensionManager.group: lambda port: port.work_id is not None,
        }.get(addon.group, lambda port: False)
        return not any(map(is_own, self._open_ports(addon.name)))

    def _may_drop(self, table: _Table) -> bool:
        """A table that is still wanted has been written again by then, and so is no longer inherited."""
        if table.name not in table.holder.inherited:
            return True
        if not (name := table.name.partition(_PREFIX)[2]):
            builders = (it for it in self._host.routine if isinstance(it.builder, HostBuilder | Role))
            return not any(failure for stage in builders for failure in stage.failures())
        group = (L3AgentExtensionManager if table.work_id else L2AgentExtensionManager).group
        ports = (port for port in self._open_ports(name) if (port.work_id or "") == table.work_id)
        if (manager := self._managers.get((group, name))) is None:
            return not any(ports)
        is_settled = self._extensions.has_settled(manager, name, table.work_id, self._host.wanted)
        return is_settled and all((port.work_id or port.id) in manager.view.subjects for port in ports)

    def _open_ports(self, extension: str) -> Iterator[Port]:
        """Those that require it, and whose links are up."""
        devices = self._machine.devices
        for port in self._extensions.requiring(extension, self._host.wanted):
            short = stem(port.id)
            own = (it for it in devices.others.values() if it.is_ours and it.name.endswith(short))
            if any(device and device.is_up for device in (own if port.work_id else [devices.by_port.get(short)])):
                yield port

    def _subjects(self, group: str) -> dict[str, Subject]:
        subjects: list[Subject | None] = []
        for stage in self._host.routine:
            role = stage.builder
            if isinstance(role, Role) and role.extension_manager and role.extension_manager.group == group:
                with stage.containing("described"):
                    subjects += (role.describe(id, spec) for id, spec in stage.specs.items())
        return {each.id: each for each in subjects if each}

    def _runner(self, name: str) -> Runner:
        if name not in self._runners:
            self._runners[name] = Runner(name or "leftovers", lambda: None, self._on_progress)
            self._runners[name].start()
        return self._runners[name]

    def _drop(self, table: _Table, attempt: int) -> None:
        if not table.work_id and table.name in table.holder.inherited:
            self._machine.keep_stopgap(table.name, None)
        table.holder.drop_inherited(table.name)

    def _retire(self, addon: _Addon, subjects: dict[str, Subject], attempt: int) -> None:
        successor = self._managers.get(addon[:2])
        if not _is_installed(addon):
            log.warning("%s is not installed any more, so only its nftables tables are removed.", _title(addon))
        elif addon.group == BUILDERS:
            builder = load_builder(addon.name)(self._machine, self._host.settings)
            if found := set(builder.found()):
                builder.remove(found)
        else:
            manager = _MANAGERS[addon.group]([addon.name], self._host.settings, self._machine, addon.driver)
            manager.clean_up(subjects, only_drivers=successor is not None)
        with self._lock:
            self._on_record.discard(addon)
            self._former.discard(addon)
            replace_whole(self._record, msgspec.json.encode(self._on_record))
            if successor and not any(each[:2] == addon[:2] for each in self._former):
                successor.start(self._on_progress, [addon.name])


def _is_installed(addon: _Addon) -> bool:
    if (entry := installed(addon.group).get(addon.name)) is None:
        return False
    drivers = entry.load().drivers if addon.driver else None
    return drivers is None or addon.driver in installed(drivers.group)


def _title(addon: _Addon) -> str:
    return f"The add-on {addon.name}" + (f", or its driver {addon.driver}," if addon.driver else "")
