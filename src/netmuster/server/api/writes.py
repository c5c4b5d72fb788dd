"""Takes an admitted request through the writer, more than once if it must."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from netmuster.extensions.server.history import Origin
from netmuster.extensions.server.routes import Access, Call, Route
from netmuster.extensions.server.transaction import SERVER, Caller, Transaction
from netmuster.model.errors import ApiError, Unavailable
from netmuster.server.api.approvals import write_approved
from netmuster.server.api.history.recording import record_request, request_line
from netmuster.server.metering import limits
from netmuster.server.store.database import Database
from netmuster.server.store.holds import GaveWay, Terms

T = TypeVar("T")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5


async def write(
    database: Database, route: Route, admit: Callable[[], Awaitable[Call]], run: Callable[[Call], T], request_id: str
) -> T:
    """Each try is admitted afresh, since a handler may have used its body up."""
    began, pause = time.monotonic(), _FIRST_PAUSE
    while True:
        try:
            call = await admit()
            is_long = isinstance(call.body, list) and len(call.body) >= limits.GIVE_WAY_MEMBERS
            terms = Terms(route.access is Access.ADMIN, is_long, mostly_reads=route.method == "GET")
            on_writer = partial(
                database.write, caller=call.tx.caller, request_id=request_id, is_urgent=route.urgent, terms=terms
            )
            return await write_approved(on_writer, partial(_change, route, call, run, request_id))
        except GaveWay:
            await _wait_for_failover(began)
        except ApiError as error:
            if not error.is_passing or time.monotonic() >= began + limits.PASSING_SECONDS:
                raise
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)


async def write_for_plugin(database: Database, work: Callable[[Transaction], T], caller: Caller = SERVER) -> T:
    """On a request's terms, so that a plugin's loop can hold up failover no more than a tenant can."""
    began = time.monotonic()
    while True:
        try:
            return await write_approved(partial(database.write, caller=caller, terms=Terms()), work)
        except GaveWay:
            await _wait_for_failover(began)


async def _wait_for_failover(began: float) -> None:
    """Failover goes first however often it must, so what it keeps out for long has to be refused."""
    if time.monotonic() >= began + limits.GIVING_WAY_SECONDS:
        raise Unavailable(
            "Failover keeps needing the database, so nothing was changed. Try again, or in smaller parts."
        )
    await asyncio.sleep(limits.FAILOVER_SECONDS)


def _change(route: Route, call: Call, run: Callable[[Call], T], request_id: str, tx: Transaction) -> T:
    tx.origin = Origin(tx.caller, call.client, request_id, request_line(route, call.path))
    result = run(replace(call, tx=tx))
    # A route that names no member and writes nothing may still have done something, as by calling another service.
    may_have_acted = tx.has_written or route.access is Access.ADMIN or not tx.named
    if tx.written or (may_have_acted and route.method != "GET"):
        record_request(tx, route.summary, route.access is Access.ADMIN)
    return result
