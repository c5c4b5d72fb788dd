"""Puts a server together, and runs it."""

import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sqlalchemy import Engine
from starlette.types import ASGIApp, Receive, Scope, Send

from netmuster.console.app import Console
from netmuster.extensions.server.plugin import ServicePlugin
from netmuster.extensions.server.routes import Access, Call, Route
from netmuster.extensions.server.transaction import Transaction
from netmuster.model import link
from netmuster.model.files import exclusive
from netmuster.model.settings import Settings
from netmuster.model.settings_file import warn_of_unread
from netmuster.server.api.authority import Authority
from netmuster.server.api.discovery import root_route
from netmuster.server.api.dispatch import Dispatcher
from netmuster.server.api.openapi import openapi_route
from netmuster.server.app import plugins
from netmuster.server.app.addons import Addons
from netmuster.server.app.control import ControlPlane
from netmuster.server.app.drops import drops_plugin
from netmuster.server.app.metrics import metrics_route
from netmuster.server.app.plugin_routes import plugin_routes
from netmuster.server.app.rotations import Rotations
from netmuster.server.app.status import FleetStatus
from netmuster.server.fleet.hosts import Hosts
from netmuster.server.fleet.join_tokens import JoinTokens
from netmuster.server.fleet.memberships import apply_tunnel_settings
from netmuster.server.fleet.plugin import fleet_plugin
from netmuster.server.identity.credentials import Credentials
from netmuster.server.identity.directory import directory_routes
from netmuster.server.identity.first_start import provide_clouds_file
from netmuster.server.identity.keystone import Keystone
from netmuster.server.identity.login import Login
from netmuster.server.identity.tokens import Tokens
from netmuster.server.identity.versions import version_routes
from netmuster.server.link.links import Links
from netmuster.server.link.peers import Peers, session_name
from netmuster.server.networks.plugin import network_plugin
from netmuster.server.scheduling import tallies
from netmuster.server.scheduling.scheduler import Scheduler
from netmuster.server.store import events, journal, outside_drivers, schema, tables
from netmuster.server.store.database import Database
from netmuster.server.store.disk import free_reserve
from netmuster.server.store.engines import database_url, explained, open_engine, reading, sole_use, writing
from netmuster.server.store.keyring import Keyring
from netmuster.server.store.state_folder import StateFolder
from netmuster.server.transport.addresses import Addresses
from netmuster.server.transport.certificates import Certificates
from netmuster.server.transport.http import listening

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Server:
    database: Database
    routes: Sequence[Route]
    certificates: Certificates


@asynccontextmanager
async def running(
    settings: Settings, state_dir: Path, addresses: Addresses, clock: Callable[[], float] = time.time
) -> AsyncIterator[Server]:
    services = [network_plugin(), *plugins.enabled_plugins(settings)]
    scheduler = Scheduler(services)
    control = ControlPlane(settings, scheduler, addresses.for_hosts, services, addresses.origin)
    keystone = Keystone(settings) if settings.default.auth_strategy == "keystone" else None
    folder, url = StateFolder(state_dir), database_url(settings, state_dir)
    clouds_file = folder.clouds_file
    warn_of_unread(settings)
    async with AsyncExitStack() as stack:
        stack.callback(folder.hand_over, url)
        stack.enter_context(exclusive(state_dir, "server"))
        folder.check_file(url)
        engine = open_engine(url, session_name(control.roster.run_id))
        stack.enter_context(sole_use(engine.url))
        stack.callback(engine.dispose)
        free_reserve(engine)
        with explained(url), reading(engine) as connection:
            folder.check(connection)
        migration = schema.upgrade(engine, services)
        keys = _keyring(engine, folder)
        certificates = Certificates(settings.ssl, keys.authorities, addresses.certified_names, state_dir, clock)

        join_tokens = JoinTokens(control.roster.urls, certificates)
        loaded = [fleet_plugin(Hosts(control.roster.progress, scheduler), join_tokens), control.plugin]
        loaded += [Rotations(certificates, join_tokens).plugin(), *services, drops_plugin(services)]
        loaded.append((addons := Addons(settings, loaded, lambda: peers.leadership.present)).plugin())
        control.status.addon_faults = addons.faults
        database = Database(engine, plugins.build_registry(settings, loaded, scheduler), clock)
        stack.callback(database.close)
        peers = Peers(database, control.roster.run_id)
        stack.callback(peers.stop)
        await peers.start()
        await database.write(partial(_prepare, loaded))
        if migration:
            await database.write(lambda tx: events.record(tx, "migration", migration))
        if not keystone:
            if not clouds_file.exists():  # Scripts take its coming as the sign to connect.
                for listener in addresses.listeners:
                    listener.listen()
            clouds = partial(provide_clouds_file, path=clouds_file, url=addresses.for_clients)
            await database.write(partial(clouds, ca_file=certificates.ca_file))

        stack.push_async_callback(control.loops.stop)
        links = await control.start(database, peers, loaded)
        control.watch_keys(database, keys, certificates)
        identity = keystone or Tokens()
        routes = _routes(loaded, scheduler, identity, certificates, control.status)
        api = Dispatcher(routes, [it.root for it in loaded if it.root], database, identity, addresses.advertised)
        application = _application(api, Console(api, keystone), links)
        await stack.enter_async_context(listening(application, addresses.listeners, certificates.context))
        folder.hand_over(url)
        log.info("Serving on %s. Hosts are told to use %s.", ", ".join(addresses.own), ", ".join(addresses.for_hosts))
        if clouds_file.exists():
            log.info("Credentials are in %s.", clouds_file)
        yield Server(database, routes, certificates)


def _keyring(engine: Engine, folder: StateFolder) -> Keyring:
    """The first server to start makes it for all."""
    with explained(engine.url), writing(engine) as connection:
        if not (keys := Keyring.stored_in(connection)):
            (keys := Keyring.new()).store(connection)
        record = folder.stamp(connection)
    folder.remember(record)
    return keys


def _prepare(loaded: Sequence[ServicePlugin], tx: Transaction) -> None:
    journal.create_once(tx)
    if not tx.find(tables.fleet_state):
        tx.insert(tables.fleet_state, {})
    tallies.recount(tx)
    plugins.refresh_indexes(tx)
    apply_tunnel_settings(tx)
    for plugin in loaded:
        tx.registry.set_aside.run_batch(tx, [plugin], _start, lambda it: f"Starting the plugin {it.name}", retry=True)
    outside_drivers.tell_everything(tx)


def _start(tx: Transaction, starting: Sequence[ServicePlugin]) -> None:
    for plugin in starting:
        if plugin.on_start:
            plugin.on_start(tx)


def _routes(
    loaded: Sequence[ServicePlugin],
    scheduler: Scheduler,
    identity: Authority,
    certificates: Certificates,
    status: FleetStatus,
) -> list[Route]:
    def ca(call: Call) -> str:
        return certificates.asked_for(Keyring.read(call.tx).authorities, call.query.get("fingerprint", ()))

    routes = [
        *plugin_routes(loaded, scheduler),
        *(_identity_routes(identity) if isinstance(identity, Tokens) else [root_route()]),
        metrics_route(identity, status),
        Route("GET", "/readyz", status.readiness, Access.PUBLIC, "Answer 200 while the server can do its work"),
        Route(
            "GET",
            link.CA_PATH,
            ca,
            Access.PUBLIC,
            "The certificate that a join token pins",
            parameters=("fingerprint",),
        ),
    ]
    return [*routes, openapi_route(routes)]


def _identity_routes(tokens: Tokens) -> list[Route]:
    return [*version_routes(), *Login(tokens).routes(), *directory_routes(), *Credentials(tokens).routes()]


def _application(api: Dispatcher, console: Console, links: Links) -> ASGIApp:
    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        is_console = scope["path"].split("/")[1:2] == ["console"]
        await (links if scope["type"] == "websocket" else console if is_console else api)(scope, receive, send)

    return application
