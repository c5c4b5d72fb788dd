"""Puts a server together, and runs it."""

import logging
import secrets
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
from netmuster.extensions.server.routes import Access, Route
from netmuster.extensions.server.transaction import Transaction
from netmuster.model import link
from netmuster.model.files import exclusive, write_private
from netmuster.model.join_token import fingerprint
from netmuster.model.settings import Settings
from netmuster.model.settings_file import warn_of_unread
from netmuster.server import plugins, tls
from netmuster.server.addresses import Addresses
from netmuster.server.api.dispatch import Dispatcher
from netmuster.server.api.openapi import openapi_route
from netmuster.server.cluster.links import Links
from netmuster.server.control import ControlPlane
from netmuster.server.failover.status import FleetStatus
from netmuster.server.http import listening
from netmuster.server.identity.directory import directory_routes
from netmuster.server.identity.first_start import provide_clouds_file
from netmuster.server.identity.login import Login
from netmuster.server.identity.tokens import Tokens
from netmuster.server.metrics import metrics_route
from netmuster.server.placement.client import PlacementClient
from netmuster.server.placement.sync import PlacementSync, placement_plugin
from netmuster.server.resources.hosts import Hosts
from netmuster.server.resources.join_tokens import JoinTokens
from netmuster.server.resources.memberships import apply_tunnel_protocol
from netmuster.server.resources.plugin import fleet_plugin, network_plugin
from netmuster.server.routers.plugin import router_plugin
from netmuster.server.scheduling.scheduler import Scheduler
from netmuster.server.store import journal, schema, tables
from netmuster.server.store.database import Database, open_sqlite, sqlite_path

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Server:
    database: Database
    routes: Sequence[Route]


@asynccontextmanager
async def running(
    settings: Settings, state_dir: Path, addresses: Addresses, clock: Callable[[], float] = time.time
) -> AsyncIterator[Server]:
    services = [network_plugin(), router_plugin(), placement_plugin(), *plugins.optional_plugins(settings)]
    placement = None
    if settings.placement.target:
        placement = PlacementClient(settings.placement, settings.origin("placement", "auth_type"))
    warn_of_unread(settings)
    async with AsyncExitStack() as stack:
        stack.enter_context(exclusive(state_dir, "server"))
        engine = open_sqlite(sqlite_path(settings, state_dir))
        stack.callback(engine.dispose)
        schema.upgrade(engine, services)
        authority = _secret(engine, "authority", tls.new_authority)
        tokens = Tokens(_secret(engine, "token_key", secrets.token_bytes))
        ca = tls.certificate_of(authority)

        scheduler = Scheduler(services)
        control = ControlPlane(settings, scheduler)
        hosts, join_tokens = Hosts(control.feed.progress), JoinTokens(addresses.for_hosts, fingerprint(ca))
        loaded = [fleet_plugin(hosts, join_tokens), control.plugin, *services]
        database = Database(engine, plugins.build_registry(settings, loaded, scheduler, control.backlog), clock)
        stack.callback(database.close)

        ca_file, certificate = state_dir / "ca.pem", state_dir / "server.pem"
        write_private(ca_file, ca.encode())
        write_private(certificate, tls.new_server_certificate(authority, addresses.certified_names))
        await database.write(partial(_prepare, state_dir / "clouds.yaml", addresses.for_clients, ca_file, loaded))

        routes = _routes(loaded, scheduler, tokens, ca, control.status)
        stack.push_async_callback(control.loops.stop)
        links = await control.start(database, loaded)
        if placement:
            control.loops.start("Placement sync", PlacementSync(database, placement).cycle, 0.25)
        application = _application(Dispatcher(routes, database, tokens, addresses.advertised), links)
        await stack.enter_async_context(listening(application, addresses.listeners, certificate))
        log.info("Serving on %s. Credentials are in %s.", ", ".join(addresses.own), state_dir / "clouds.yaml")
        log.info("Hosts are told to use %s.", ", ".join(addresses.for_hosts))
        yield Server(database, routes)


def _secret(engine: Engine, name: str, make: Callable[[], bytes]) -> bytes:
    with engine.begin() as connection:
        if row := connection.execute(tables.secrets.select().where(tables.secrets.c.id == name)).first():
            return bytes(row.value)
        connection.execute(tables.secrets.insert(), {"id": name, "value": (value := make())})
        return value


def _prepare(clouds_file: Path, url: str, ca_file: Path, loaded: Sequence[ServicePlugin], tx: Transaction) -> None:
    journal.create_once(tx)
    if not tx.find(tables.fleet_state):
        tx.insert(tables.fleet_state, {})
    apply_tunnel_protocol(tx)
    provide_clouds_file(tx, clouds_file, url, ca_file)
    for plugin in loaded:
        if plugin.on_start:
            plugin.on_start(tx)


def _routes(
    loaded: Sequence[ServicePlugin], scheduler: Scheduler, tokens: Tokens, ca: str, status: FleetStatus
) -> list[Route]:
    routes = [
        *plugins.network_routes(loaded, scheduler),
        *Login(tokens).routes(),
        *directory_routes(),
        metrics_route(tokens, status),
        Route("GET", "/readyz", status.readiness, Access.PUBLIC, "Answer 200 while the server can do its work"),
        Route("GET", link.CA_PATH, lambda call: ca, Access.PUBLIC, "The certificate that join tokens pin"),
    ]
    return [*routes, openapi_route(routes)]


def _application(api: Dispatcher, links: Links) -> ASGIApp:
    console = Console(api)

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        is_console = scope["path"].split("/")[1:2] == ["console"]
        await (links if scope["type"] == "websocket" else console if is_console else api)(scope, receive, send)

    return application
