"""Puts a host agent together, and runs it."""

import asyncio
import sys
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from netmuster.agent.firewalls.keeper import remove_exemptions
from netmuster.agent.fitness.inspector import Inspector
from netmuster.agent.linux import programs
from netmuster.agent.linux.guest_devices import HOST_FILE, ThisHost, this_host
from netmuster.agent.linux.machine import DAEMONS, FOLDERS, RUN_DIR, LinuxMachine, require_privileges
from netmuster.agent.overlay.physical import check_mappings
from netmuster.agent.plugging.listener import listening
from netmuster.agent.plugging.ports import Ports
from netmuster.agent.runtime import identity
from netmuster.agent.runtime.drop_reporter import DropReporter
from netmuster.agent.runtime.extensions import Extensions
from netmuster.agent.runtime.host import Host, Report
from netmuster.agent.runtime.identity import Identity
from netmuster.agent.runtime.leftovers import Leftovers
from netmuster.agent.runtime.link import HostLink, Rejected
from netmuster.agent.runtime.roles import oldest_programs_of, programs_of
from netmuster.agent.runtime.signer import Signer
from netmuster.agent.runtime.worker import Worker
from netmuster.agent.takeover.courier import Courier
from netmuster.agent.takeover.crier import Crier
from netmuster.agent.takeover.prober import Prober
from netmuster.agent.takeover.record import TakeoverRecord
from netmuster.extensions.agent.role import Role
from netmuster.model.errors import NetmusterError
from netmuster.model.files import exclusive
from netmuster.model.join_token import JoinToken, is_for_a_new_key
from netmuster.model.link import Revision, Snapshot
from netmuster.model.settings import Settings
from netmuster.model.settings_file import warn_of_unread
from netmuster.model.wanted import Port

_CLEARING_SECONDS = 60
# A move waits this long at each of its system calls for a builder that is busy computing. The default is 5 ms.
_THREAD_TURN_SECONDS = 0.0005


async def run(settings: Settings, state_dir: Path, roles: Sequence[type[Role[Any]]], token: JoinToken | None) -> None:
    """Until cancelled. What it built stays, and goes on carrying traffic."""
    programs.require(["ip", "bridge", "nft", *programs_of(roles, settings)])
    require_privileges()
    sys.setswitchinterval(_THREAD_TURN_SECONDS)
    contact_file = state_dir / "server.json"
    if token is None and not contact_file.exists():
        raise NetmusterError(
            f"{state_dir} holds no host that has joined. Give --join TOKEN, from `netmuster token create`."
        )
    machine = LinuxMachine(settings, state_dir, has_just_booted=not HOST_FILE.exists())
    machine.devices.refresh()
    check_mappings(settings.linux_bridge, machine.devices.all)

    with exclusive(RUN_DIR, "agent"), exclusive(state_dir, "host"):
        for folder in (RUN_DIR, FOLDERS, DAEMONS):
            folder.mkdir(exist_ok=True)
            folder.chmod(0o755)  # Daemons read their files after they have given up root.
        own = Signer(Identity.kept_in(identity_file := state_dir / "identity.json"), identity_file)
        contact, secret = await identity.way_in(contact_file, token)
        if is_for_a_new_key(secret):
            own.successor_of(own.newest.public_key)

        def remember() -> None:
            if not contact_file.exists() or contact_file.read_bytes() != msgspec.json.encode(link.contact):
                identity.save(contact_file, link.contact)
            identity.save(HOST_FILE, ThisHost(own.id, settings.default.host))

        host = Host(own.id, settings, roles, machine)
        host.encryption.look()
        warn_of_unread(settings)
        extensions = Extensions(host.stages, RUN_DIR / "cleared.json")
        courier = Courier(own.id, own.sign)
        prober, host.switch.tell_peers = Prober(own.id, courier), Crier(courier.notify).announce
        leftovers = Leftovers(host, machine, extensions, RUN_DIR / "addons.json")
        inspector = Inspector(machine, settings, oldest_programs_of(roles, settings))
        inspector.look()  # Before anything is built, so that no port is ACTIVE behind the host's own drop.
        record = TakeoverRecord(RUN_DIR / "takeovers.json")
        worker = Worker(host, machine.devices, extensions, leftovers, prober, inspector, record)
        machine.wake = worker.wake
        leftovers.start_extensions(worker.wake)
        threading.Thread(target=machine.sentry.watch, args=[worker.wake], name="sentry", daemon=True).start()
        interval = settings.agent.report_interval
        link = HostLink(own, contact, host.wanted.kinds, worker.cycle(), worker.submit, secret, interval, remember)
        ports, loop = Ports(link.calls, machine.devices), asyncio.get_running_loop()
        drops = DropReporter(machine, link.calls, settings.agent.drop_report_interval)

        def deliver(report: Report) -> None:
            drops.ports = host.wanted.all(Port) if report.applied else None
            ports.take_news(host.wanted.all(Port), report.statuses)
            loop.call_soon_threadsafe(link.report, report)

        with listening(ports, machine), drops.running():
            await _serve(link, partial(worker.run, deliver), worker, prober, inspector, machine)


async def _serve(
    link: HostLink,
    work: Callable[[], None],
    worker: Worker,
    prober: Prober,
    inspector: Inspector,
    machine: LinuxMachine,
) -> None:
    loop, link.is_watched = asyncio.get_running_loop(), True
    working = loop.run_in_executor(None, work)
    probing = loop.run_in_executor(None, prober.run, lambda it: loop.call_soon_threadsafe(link.hear, it), worker.alarm)
    inspecting = loop.run_in_executor(None, inspector.run, worker.wake)
    linked, is_retired = asyncio.create_task(link.run()), False
    try:
        # If the worker dies, so must the agent: beating on would tell the server that all is well.
        await asyncio.wait([working, probing, inspecting, linked], return_when=asyncio.FIRST_COMPLETED)
        if linked.done():
            linked.result()
    except Rejected as rejection:
        # Started on the wrong state folder, it must leave the work of this machine's true host alone.
        if is_retired := rejection.is_retired and HOST_FILE.exists() and this_host().id == link.key.id:
            worker.submit(Snapshot(Revision("", 0), ()))
            await _until_cleared(machine)
        raise
    finally:
        linked.cancel()
        worker.stop()
        prober.stop()
        inspector.stop()
        await asyncio.gather(linked, return_exceptions=True)
        await asyncio.gather(working, probing, inspecting)
        if is_retired:
            remove_exemptions()
            for name in list(machine.tables.kept):
                machine.keep_table(name, None)


async def _until_cleared(machine: LinuxMachine) -> None:
    """A router goes only once its extensions have finished with it, which takes more than one cycle."""
    deadline = time.monotonic() + _CLEARING_SECONDS
    while machine.namespaces("") and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.05)
