"""Simulated hosts: the real link and the real roles' plans, with no kernel work."""

import asyncio
import dataclasses
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any, TextIO

from msgspec.structs import replace

from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.runtime.host import Host, Report
from netmuster.agent.runtime.identity import Contact, Identity
from netmuster.agent.runtime.link import BEAT_GRID_SECONDS, HostLink, Rejected
from netmuster.agent.runtime.signer import Signer
from netmuster.client.api import Client, Json
from netmuster.extensions.agent.role import Role
from netmuster.lab.layout import PUBLIC
from netmuster.model.errors import NetmusterError
from netmuster.model.grants import Heir, MemberKey
from netmuster.model.join_token import JoinToken
from netmuster.model.link import Delta, HostInterface, Snapshot, Status
from netmuster.model.settings import Settings
from netmuster.model.tunnel_setup import TunnelKeys
from netmuster.model.wanted import Endpoint, Member, Tracked, Tunnels

_FIRST_ADDRESS = IPv4Address("100.64.0.0")  # Only ever reported: nothing is sent from or to these.
_NIC = "sim0"
_JOINING_AT_ONCE = 50
_LONG_WORK, _REST_PER_WORK, _LONGEST_REST = 0.002, 5, 0.3


class SimulatedHost:
    def __init__(
        self,
        settings: Settings,
        address: str,
        roles: Sequence[type[Role[Any]]],
        identity: Identity,
        contact: Contact,
        join_secret: str | None,
        identity_file: Path | None = None,
    ) -> None:
        self.interfaces = [HostInterface("lo", ("127.0.0.1",)), HostInterface(_NIC, (address,))]
        self.host = Host(identity.id, settings, roles, LinuxMachine(settings))
        self._machine = f"simulated/{os.getpid()}"
        self.welcomed = asyncio.Event()
        self.link = HostLink(
            Signer(identity, identity_file),
            contact,
            self.host.wanted.kinds,
            self.report(),
            self._work_at_once,
            join_secret,
            on_welcome=self.welcomed.set,
        )

    def report(self) -> Report:
        applied = (
            status
            for stage in self.host.stages
            for spec in stage.specs.values()
            for status in stage.builder.statuses(spec)
        )
        consumed = (value for type in self.host.subscribed for value in self.host.wanted.all(type).values())
        handled = (Status(it.kind, it.id, it.epoch, "ACTIVE") for it in consumed if isinstance(it, Tracked))
        report = self.host.report(self.interfaces, {(it.kind, it.id): it for it in (*applied, *handled)})
        return dataclasses.replace(report, facts=replace(report.facts, machine=self._machine, is_simulated=True))

    def _work_at_once(self, update: Snapshot | Delta) -> None:
        self.host.take([update])
        self.host.plan()
        self.link.report(self.report())


class _Inbox:
    """As in a real agent, the link only queues updates. Here all hosts share one worker thread."""

    def __init__(self, host: SimulatedHost, worker: Executor, trace: TextIO | None) -> None:
        self._host, self._worker, self._trace = host, worker, trace
        self._waiting: list[Snapshot | Delta] = []
        self._catching_up: asyncio.Task[None] | None = None

    def take(self, update: Snapshot | Delta) -> None:
        host, link = self._host.host, self._host.link
        if self._trace:
            ids = {entry.id for entry in update.put} | {id for _, id in getattr(update, "drop", ())}
            self._trace.write(f"{time.time()} {host.settings.default.host} {type(update).__name__} {' '.join(ids)}\n")
        if not self._catching_up and _is_only_of_peers(update):
            host.take([update])
            link.report(dataclasses.replace(link.latest, applied=update.revision))
        else:
            self._waiting.append(update)
            self._catching_up = self._catching_up or asyncio.create_task(self._catch_up())

    def close(self) -> None:
        if self._catching_up:
            self._catching_up.cancel()

    async def _catch_up(self) -> None:
        try:
            while self._waiting:
                self._host.link.report(await asyncio.get_running_loop().run_in_executor(self._worker, self._work))
        finally:
            self._catching_up = None

    def _work(self) -> Report:
        host = self._host.host
        host.take([self._waiting.pop(0) for _ in range(len(self._waiting))])
        for stage in host.stages:
            with _resting_after():
                host.plan([stage])
        with _resting_after():
            return self._host.report()


class _Alarms:
    """One timer for all the hosts that beat together, since thousands of timers cost as much as their beats."""

    def __init__(self) -> None:
        self._set: dict[int, asyncio.Event] = {}

    async def sleep(self, seconds: float) -> None:
        if (slot := round((time.time() + seconds) / BEAT_GRID_SECONDS)) not in self._set:
            self._set[slot] = asyncio.Event()
            asyncio.get_running_loop().call_later(seconds, lambda: self._set.pop(slot).set())
        await self._set[slot].wait()


@contextmanager
def _resting_after() -> Iterator[None]:
    """Or the busiest hosts' plans would take the core from every link."""
    started = time.thread_time()
    yield
    if (spent := time.thread_time() - started) > _LONG_WORK:
        time.sleep(min(spent * _REST_PER_WORK, _LONGEST_REST))


def _is_only_of_peers(update: Snapshot | Delta) -> bool:
    """Such news changes only forwarding entries, of which a simulated host has none."""
    if isinstance(update, Snapshot):
        return False
    kinds = {entry.kind for entry in update.put} | {kind for kind, _ in update.drop}
    return Endpoint.kind in kinds and kinds <= {
        it.kind for it in (Endpoint, Heir, MemberKey, Member, Tunnels, TunnelKeys)
    }


def simulated_settings(name: str, zone: str, address: str) -> Settings:
    return Settings.model_validate(
        {
            "default": {"host": name},
            "agent": {"availability_zone": zone},
            "vxlan": {"local_ip": address},
            "linux_bridge": {"physical_interface_mappings": {PUBLIC: "sim1"}},
        }
    )


async def make_fleet(
    api: Client,
    count: int,
    zones: int | None,
    roles: Sequence[type[Role[Any]]],
    admit: bool,
    state_dir: Path | None,
    first: int = 1,
) -> list[SimulatedHost]:
    names = [f"sim{n}" for n in range(first, first + count)]
    files = {name: state_dir / f"{name}.json" if state_dir else None for name in names}
    identities = {name: Identity.kept_in(file) if file else Identity.new() for name, file in files.items()}
    for earlier in api.list("hosts"):
        if earlier["name"] in identities and earlier["id"] != identities[earlier["name"]].id:
            _retire_leftover(api, earlier)
    token = JoinToken.parse(api.create("join_tokens", admit=admit, uses=count)["token"])
    # They stand where this command stands, so they reach the server as it does.
    contact = await Contact.from_token(replace(token, servers=(api.url,)))
    fleet = []
    for n, name in enumerate(names, start=first - 1):
        address = str(_FIRST_ADDRESS + n + 1)
        settings = simulated_settings(name, f"az{n % zones + 1}" if zones else "nova", address)
        fleet.append(SimulatedHost(settings, address, roles, identities[name], contact, token.secret, files[name]))
    return fleet


async def run_fleet(
    fleet: Sequence[SimulatedHost], on_all_linked: Callable[[], None], trace: TextIO | None = None
) -> None:
    """Until cancelled, or until the server has refused every host."""
    worker, door, alarms = ThreadPoolExecutor(1), asyncio.Semaphore(4), _Alarms()

    async def take_turn() -> None:
        """A few new links for each pass of the event loop, or handshakes would hold up the other hosts' beats."""
        async with door:
            await asyncio.sleep(0)

    inboxes = [_Inbox(each, worker, trace) for each in fleet]
    for each, inbox in zip(fleet, inboxes, strict=True):
        each.link.on_update = inbox.take
        each.link.before_trying, each.link.between_beats = take_turn, alarms.sleep
    links: list[asyncio.Task[None]] = []
    try:
        for start in range(0, len(fleet), _JOINING_AT_ONCE):
            batch = fleet[start : start + _JOINING_AT_ONCE]
            tasks = [asyncio.create_task(each.link.run()) for each in batch]
            links += tasks
            awaited: list[asyncio.Future[Any]] = [asyncio.gather(*(each.welcomed.wait() for each in batch)), *tasks]
            done, _ = await asyncio.wait(awaited, return_when=asyncio.FIRST_COMPLETED)
            for future in done:
                future.result()
        on_all_linked()
        for ended in asyncio.as_completed(links):
            with suppress(Rejected):
                await ended
        links[0].result()
    finally:
        for task in links:
            task.cancel()
        await asyncio.gather(*links, return_exceptions=True)
        for inbox in inboxes:  # Only now, since a link hands on updates until it has ended.
            inbox.close()
        worker.shutdown(wait=False, cancel_futures=True)


def _retire_leftover(api: Client, host: Json) -> None:
    """A simulated host of an earlier run that kept no state can never come back, and holds the name."""
    if host["alive"] or not host["simulated"]:
        raise NetmusterError(f"A host named {host['name']} exists already. Stop it, or `netmuster host retire` it.")
    api.delete("hosts", host["id"])
