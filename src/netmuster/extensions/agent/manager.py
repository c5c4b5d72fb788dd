"""Loads a role's extensions, and keeps each one up to date on its own thread."""

import logging
import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import msgspec

from netmuster.extensions.agent.api import AgentExtensionAPI, Connection, L2AgentExtensionAPI, L3AgentExtensionAPI, View
from netmuster.extensions.agent.callbacks import CallbackRegistry, declared_handlers
from netmuster.extensions.agent.extension import AgentExtension, Context, L2AgentExtension, L3AgentExtension
from netmuster.extensions.agent.machine import Machine
from netmuster.extensions.agent.runner import Progress, Runner
from netmuster.extensions.agent.subjects import Subject
from netmuster.extensions.loading import Loader
from netmuster.model.changes import changed_keys
from netmuster.model.link import Key, Status, encode
from netmuster.model.reading import names_in
from netmuster.model.settings import Settings
from netmuster.model.state import WantedState
from netmuster.model.wanted import Tracked, Value

log = logging.getLogger(__name__)
# What has left the host cannot be waited for without end.
_DELETE_ATTEMPTS = 3
_REPAIR_SECONDS = 2


class AgentExtensionManager(Loader[AgentExtension], ABC):
    """Loads a role's extensions, and calls each on its own thread."""

    group: ClassVar[str]
    base: ClassVar[type[AgentExtension]]
    api_class: ClassVar[type[AgentExtensionAPI]]
    driver_type: ClassVar[str]
    noun: ClassVar[str]

    def __init__(
        self, names: Sequence[str], settings: Settings, machine: Machine, driver_name: str | None = None
    ) -> None:
        """`driver_name` is used in place of the one in the settings."""
        super().__init__(self.group, names, self.base, settings.origin("agent", "extensions"))
        self.registry = CallbackRegistry()
        self.view = View()
        self._settings = settings
        self._machine = machine
        self._on_progress: Callable[[], None] = lambda: None
        self._runners = {name: Runner(name, partial(self._initialize, name), self._notify) for name in self.loaded}
        self._accepted: dict[str, dict[str, Subject]] = {name: {} for name in self.loaded}
        self.consumed = {name: {type for type, _ in declared_handlers(each)} for name, each in self.loaded.items()}
        self._leaving: set[str] = set()
        self._released: set[str] = set()  # What the role last asked to remove.
        self._earlier_subjects: Mapping[str, Subject] = {}
        repairing = (name for name, each in self.loaded.items() if type(each).repair is not AgentExtension.repair)
        self._repair_at = dict.fromkeys(repairing, 0.0)
        self._reported: dict[Key, Status] = {}
        self._reporting = threading.Lock()
        self.driver_names: dict[str, str] = {}  # By extension.
        # By extension and id, the ids that a withdrawn value was about, until its handler is done.
        self.withdrawn: dict[tuple[str, str], set[str]] = {}
        for name, extension in self.loaded.items():
            for section, schema in extension.sections.items():
                settings.section(section, schema)
            if drivers := extension.drivers:
                own = settings.section(drivers.section, extension.sections[drivers.section])
                self.driver_names[name] = driver_name or dict(own)["driver"]
                extension.driver = drivers.load(self.driver_names[name], settings.origin(drivers.section, "driver"))
            for consumed, handler in declared_handlers(extension):
                self.registry.subscribe(consumed, partial(self._queue_value, name, handler))

    def start(self, on_progress: Callable[[], None], names: Collection[str] | None = None) -> None:
        """Those that are named, or all. What is queued for the others waits."""
        self._on_progress = on_progress
        for name in self._runners if names is None else names:
            self._runners[name].start()

    def stop(self) -> None:
        for runner in self._runners.values():
            runner.stop()

    def clean_up(self, subjects: Mapping[str, Subject] | None = None, only_drivers: bool = False) -> None:
        """In place of `start`, on the calling thread."""
        self.view = View(subjects=subjects or {})
        for name, extension in self.loaded.items():
            if type(extension).clean_up is not AgentExtension.clean_up and not only_drivers:
                self._initialize(name)
                extension.clean_up(self._context(1))
            elif extension.drivers:
                self._initialize_driver(name)
            if extension.drivers:
                extension.driver.clean_up()

    def update(self, wanted: WantedState, subjects: Mapping[str, Subject]) -> None:
        """Queue whatever has changed. `subjects` are those that are built, and are to stay."""
        before, self._earlier_subjects = self.view, self.view.subjects
        changed = changed_keys(before.subjects, subjects)
        self._released = {id for id in self._released if id not in subjects}
        self._announce_leaving(before.subjects[id] for id in changed if id not in subjects)
        in_use = self._in_use(self._leaving)
        self.view = View(self.registry.pick(wanted), {id: before.subjects[id] for id in in_use} | dict(subjects))
        self.registry.push(before.values, self.view.values)
        for id in dict.fromkeys([*changed, *self._leaving]):
            for name, runner in self._runners.items() if id in subjects else ():
                runner.put((self.noun, id), partial(self._offer, name, subjects[id]))
        self._leaving = in_use.difference(subjects)
        for name in [name for name, due_at in self._repair_at.items() if due_at < time.monotonic()]:
            self._repair_at[name] = math.inf
            self._runners[name].put(("repair", ""), partial(self._repair, name))

    def release(self, subjects: Collection[Subject]) -> set[str]:
        """Tells each extension once that these leave. Returns the ids that all but the hung have finished with."""
        self._announce_leaving(subjects)
        self._released = {each.id for each in subjects}
        return self._released - self._in_use(self._released)

    def _announce_leaving(self, subjects: Iterable[Subject]) -> None:
        for subject in [each for each in subjects if each.id not in self._leaving and each.id not in self._released]:
            self._leaving.add(subject.id)
            self.view = View(self.view.values, {subject.id: subject, **self.view.subjects})
            for name, runner in self._runners.items():
                delete = partial(self._take_back, name, self.view.subjects[subject.id])
                runner.put((self.noun, subject.id), delete, _DELETE_ATTEMPTS)

    def _in_use(self, ids: Collection[str]) -> set[str]:
        moving = (each for each in self.progress().values() if not each.stall) if ids else ()
        return {id for each in moving for _, id in each.unfinished if id in ids}

    def progress(self) -> dict[str, Progress]:
        return {name: runner.progress() for name, runner in self._runners.items()}

    def statuses(self, progress: Mapping[str, Progress]) -> Iterator[Status]:
        """Each tracked object's, once its handlers are done, and then what the extensions themselves reported."""
        unfinished = {id for each in progress.values() for _, id in each.waiting}
        failures = {id: reason for each in progress.values() for (_, id), reason in each.failures.items()}
        for value in (value for values in self.view.values.values() for value in values.values()):
            if isinstance(value, Tracked) and value.id not in unfinished:
                failure = failures.get(value.id)
                yield Status(value.kind, value.id, value.epoch, "ERROR" if failure else "ACTIVE", failure)
        if self._reported:
            yield from (status for status in self._standing_reports() if status.id not in failures)

    def _standing_reports(self) -> list[Status]:
        """Forgets those about what has gone or changed since."""
        known = {id for each in self.view.subjects.values() for id in (each.id, *each.port_ids)}
        known.update(*self.view.values.values())
        with self._reporting:
            for key, status in list(self._reported.items()):
                value = self.view.values.get(status.kind, {}).get(status.id)
                if status.id not in known or (isinstance(value, Tracked) and value.epoch != status.epoch):
                    del self._reported[key]
            return list(self._reported.values())

    @abstractmethod
    def call_hooks(self, extension: Any, context: Context, before: Subject | None, after: Subject) -> None:
        """`before` is what this extension last took without failing."""

    def _initialize(self, name: str) -> None:
        extension = self.loaded[name]
        extension.consume_api(self._api(name))
        if extension.drivers:
            self._initialize_driver(name)
        extension.initialize(Connection(lambda: self.view), self.driver_type)

    def _initialize_driver(self, name: str) -> None:
        driver = self.loaded[name].driver
        driver.api = self._api(name)
        driver.initialize(driver.api)

    def _api(self, name: str) -> AgentExtensionAPI:
        return self.api_class(name, self._settings, self._machine, lambda: self.view, self._report)

    def _queue_value(self, name: str, handler: Callable[..., Any], before: Value | None, after: Value | None) -> None:
        value = after or before
        assert value
        key = f"{handler.__name__} of {value.kind}", value.id
        if after:
            self.withdrawn.pop((name, value.id), None)
            self._runners[name].put(key, lambda attempt: handler(self._context(attempt), value.id, after))
        else:
            self.withdrawn[name, value.id] = {value.id, *names_in(value)}
            self._runners[name].put(key, partial(self._withdraw, name, handler, value, self._earlier_subjects))

    def _withdraw(
        self, name: str, handler: Callable[..., Any], value: Value, earlier: Mapping[str, Subject], attempt: int
    ) -> None:
        """It is tried for as long as what the value was about is here, since its rules may still be in force."""
        try:
            handler(self._context(attempt), value.id, None)
        except BaseException:
            about = {value.id, *names_in(value)}
            staying = (each for id, each in self.view.subjects.items() if id not in self._leaving)
            if attempt < _DELETE_ATTEMPTS or _is_among(about, staying) or not _is_among(about, earlier.values()):
                raise
            log.warning("Extension %s: giving up on %s %s, whose %s has left.", name, value.kind, value.id, self.noun)
        self.withdrawn.pop((name, value.id), None)

    def _offer(self, name: str, subject: Subject, attempt: int) -> None:
        known = self._accepted[name].get(subject.id)
        before = known if known and known.incarnation == subject.incarnation else None
        self.call_hooks(self.loaded[name], self._context(attempt), before, subject)
        self._accepted[name][subject.id] = subject

    def _take_back(self, name: str, subject: Subject, attempt: int) -> None:
        self._accepted[name].pop(subject.id, None)
        getattr(self.loaded[name], f"delete_{self.noun}")(self._context(attempt), subject.data)

    def _repair(self, name: str, attempt: int) -> None:
        try:
            self.loaded[name].repair(self._context(attempt))
        finally:  # From its end, or a slow one would keep its extension busy for ever.
            self._repair_at[name] = time.monotonic() + _REPAIR_SECONDS

    def _context(self, attempt: int) -> Context:
        return Context(self._settings.default.host, attempt)

    def _report(self, status: Status) -> None:
        # One that the server could not read fails here, in the extension, and not later on the link.
        readable = msgspec.json.decode(encode(status), type=Status)
        with self._reporting:
            self._reported[status.kind, status.id] = readable
        self._notify()

    def _notify(self) -> None:
        self._on_progress()


def _is_among(ids: set[str], subjects: Iterable[Subject]) -> bool:
    return any(not ids.isdisjoint((each.id, *each.port_ids, *each.network_ids)) for each in subjects)


class L3AgentExtensionManager(AgentExtensionManager):
    """The `extension_manager` of a role that hosts routers."""

    group = "netmuster.agent.l3.extensions"
    base = L3AgentExtension
    api_class = L3AgentExtensionAPI
    driver_type = "l3"
    noun = "router"

    def call_hooks(self, extension: L3AgentExtension, context: Context, before: Subject | None, after: Subject) -> None:
        if before is None:
            extension.add_router(context, after.data)
            return
        old, new = before.data, after.data
        state = new["ha_state"]
        if old["ha_state"] == state or old | {"ha_state": state} != new:
            extension.update_router(context, new)
        if old["ha_state"] != state:
            extension.ha_state_change(context, {"id": after.id, "router_id": after.id, "state": state})


class L2AgentExtensionManager(AgentExtensionManager):
    """The `extension_manager` of a role that plugs guests' ports."""

    group = "netmuster.agent.l2.extensions"
    base = L2AgentExtension
    api_class = L2AgentExtensionAPI
    driver_type = "linuxbridge"
    noun = "port"

    def call_hooks(self, extension: L2AgentExtension, context: Context, before: Subject | None, after: Subject) -> None:
        extension.handle_port(context, after.data)
