"""A host whose extensions, plans and link are the real ones, and whose kernel is not."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from msgspec import structs

from netmuster.agent.runtime.extensions import Extensions
from netmuster.agent.runtime.host import Host, Report
from netmuster.agent.runtime.identity import Contact, Identity
from netmuster.agent.runtime.link import HostLink
from netmuster.agent.runtime.signer import Signer
from netmuster.agent.runtime.stage import Stage
from netmuster.extensions import Attachment, NetmusterError, PortInfo, Role, RouterInfo, Settings, Status, Value
from netmuster.model.link import Delta, HostInterface, Key, Revision, Snapshot
from netmuster.testing.sandbox import Sandbox, SandboxedMachine

V = TypeVar("V", bound=Value)
_TICK_SECONDS = 0.5


class FakeHost:
    """What `FakeServer.join` returns. Its extensions run as on a real host: on their own threads, with retries, and
    with the ports that require them shut until they succeed.

    Each router, and the host itself, is an empty network namespace that has its ports' devices. So `keep_rules` and
    `run` meet the real `nft`, `ip` and `tc`. Roles and builders only plan, and every bound port counts as plugged.
    """

    def __init__(self, agent: "FakeAgent") -> None:
        self._agent = agent

    @property
    def id(self) -> str:
        """As in `/v2.0/hosts`."""
        return self._agent.link.key.id

    def values(self, type: type[V]) -> Mapping[str, V]:
        """By id, those that it has been sent. Its roles or extensions must consume the type, or `join` be told to."""
        return self._agent.host.wanted.all(type)

    def report(self, status: Status) -> None:
        """As an extension would, for testing a server's half alone. It stands until another replaces it."""
        self._agent.further_statuses = {**self._agent.further_statuses, (status.kind, status.id): status}
        self._agent.wake()

    def extension(self, name: str) -> Any:
        """The object that it has built for that entry point."""
        return next(it.loaded[name] for it in self._agent.extensions.managers if name in it.loaded)

    def run(self, *command: str, router_id: str | None = None) -> str:
        """Run a program in a router's namespace, or in the host's. It sees the files that the test sees."""
        return self._agent.sandbox(router_id).run(*command)

    def rules(self, router_id: str | None = None) -> str:
        """What its extensions have loaded there, as `nft` lists it."""
        return self.run("nft", "list", "ruleset", router_id=router_id)


class FakeAgent:
    """All but `wake` and `sandbox` belongs to the event loop's thread."""

    def __init__(
        self, settings: Settings, roles: Sequence[type[Role[Any]]], contact: Contact, secret: str, folder: Path
    ) -> None:
        identity = Identity.new()
        self._machine = SandboxedMachine(settings)
        self.host = Host(identity.id, settings, roles, self._machine)
        self.extensions = Extensions(self.host.stages, folder / f"{identity.id}.json")
        self.further_statuses: Mapping[Key, Status] = {}
        self._applied = Revision("", 0)
        self._news, self._loop = asyncio.Event(), asyncio.get_running_loop()
        self.link = HostLink(Signer(identity), contact, self.host.wanted.kinds, self._report(), self._take, secret)

    def wake(self) -> None:
        with suppress(RuntimeError):  # An extension's thread may outlive the loop.
            self._loop.call_soon_threadsafe(self._news.set)

    def sandbox(self, router_id: str | None) -> Sandbox:
        found = (it for name, it in list(self._machine.sandboxes.items()) if name.endswith(f"-{router_id}"))
        if sandbox := next(found, None) if router_id else self._machine.own:
            return sandbox
        raise NetmusterError(f"Router {router_id} is not on this host.")

    async def run(self) -> None:
        for manager in self.extensions.managers:
            manager.start(self.wake)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self.link.run())
                while True:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_TICK_SECONDS):
                            await self._news.wait()
                    self._news.clear()
                    self._converge()
                    self.link.report(self._report())
        finally:
            for manager in self.extensions.managers:
                manager.stop()
            for sandbox in (self._machine.own, *self._machine.sandboxes.values()):
                sandbox.close()

    def _take(self, update: Snapshot | Delta) -> None:
        self.host.take([update])
        self._news.set()

    def _converge(self) -> None:
        wanted, extensions = self.host.wanted, self.extensions
        if wanted.revision is None:
            return
        wanted.holds = holds = extensions.holds(wanted)
        self.host.plan()
        for stage in (each for each in self.host.stages if each.extensions):
            self._build(stage)
        extensions.feed(wanted)
        present = {id for manager in extensions.managers for id in manager.view.subjects}
        for name in [it for it in self._machine.sandboxes if it.partition("-")[2] not in present]:
            self._machine.sandboxes.pop(name).close()
        if extensions.holds(wanted) != holds:
            self._news.set()
        elif not extensions.are_busy:
            self._applied = wanted.revision

    def _build(self, stage: Stage) -> None:
        assert isinstance(stage.builder, Role)
        describe = stage.builder.describe
        built = [_plugged(it) if isinstance(it, Attachment) else describe(id, it) for id, it in stage.specs.items()]
        stage.subjects = {each.id: each for each in built if each}
        for router in (each for each in built if isinstance(each, RouterInfo)):
            ports = filter(None, [*router.internal_ports, router.data["gw_port"]])
            self.sandbox(router.id).devices = [port["device"] for port in ports]
        if stage.extensions and stage.extensions.noun == "port":
            self._machine.own.devices = [each.device for each in built if isinstance(each, PortInfo)]

    def _report(self) -> Report:
        host, extensions = self.host, self.extensions
        planned = (it for stage in host.stages for spec in stage.specs.values() for it in stage.builder.statuses(spec))
        statuses = {(it.kind, it.id): it for it in (*planned, *extensions.statuses(host.wanted.holds))}
        report = host.report(
            [HostInterface("eth0", (str(host.settings.vxlan.local_ip),))],
            {**statuses, **self.further_statuses},
            extensions.problems(host.wanted),
            failures=extensions.failures(host.wanted),
        )
        return replace(report, facts=structs.replace(report.facts, is_simulated=True), applied=self._applied)


def _plugged(port: Attachment) -> PortInfo:
    return PortInfo(port.data(f"tap{port.port.id[:11]}") | {"uplink": None, "nics": [], "wireguard": []})
