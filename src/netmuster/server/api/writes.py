"""Takes an admitted request through the writer, more than once if it must."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from netmuster.extensions.server.routes import Access, Call, Route
from netmuster.extensions.server.transaction import Transaction
from netmuster.model.errors import ApiError
from netmuster.server.api.approvals import write_approved
from netmuster.server.metering import limits
from netmuster.server.store import events
from netmuster.server.store.database import Database
from netmuster.server.store.holds import GaveWay, Terms

T = TypeVar("T")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5


async def write(
    database: Database, route: Route, admit: Callable[[], Awaitable[Call]], run: Callable[[Call], T], request_id: str
) -> T:
    """Each try is admitted afresh, since a handler may have used its body up."""
    is_administrative, gave_way = route.access is Access.ADMIN, 0
    pause, patient_until = _FIRST_PAUSE, time.monotonic() + limits.PASSING_SECONDS
    while True:
        call = await admit()
        gives_way = not is_administrative and gave_way < limits.GIVE_WAY_TIMES
        terms = Terms(is_administrative, gives_way, mostly_reads=route.method == "GET")
        on_writer = partial(
            database.write, caller=call.tx.caller, request_id=request_id, is_urgent=route.urgent, terms=terms
        )
        try:
            return await write_approved(on_writer, partial(_change, route, call, run))
        except GaveWay:
            gave_way += 1
            await asyncio.sleep(limits.FAILOVER_SECONDS)
        except ApiError as error:
            if not error.is_passing or time.monotonic() >= patient_until:
                raise
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)


async def write_for_plugin(database: Database, work: Callable[[Transaction], T]) -> T:
    """On a request's terms, so that a plugin's loop can hold up failover no more than a tenant can."""
    for _ in range(limits.GIVE_WAY_TIMES):
        try:
            return await write_approved(partial(database.write, terms=Terms(gives_way=True)), work)
        except GaveWay:
            await asyncio.sleep(limits.FAILOVER_SECONDS)
    return await write_approved(partial(database.write, terms=Terms()), work)


def _change(route: Route, call: Call, run: Callable[[Call], T], tx: Transaction) -> T:
    """What only an administrator can do is an event, also where the handler has none of its own."""
    result = run(replace(call, tx=tx))
    is_administrative = route.access is Access.ADMIN or route.path.startswith(("/v3", "/v2.0/agents"))
    is_logout = route.path.startswith("/v3/auth/")
    if is_administrative and not is_logout and events.RECORDED not in tx.signals:
        events.record(tx, "action", f"{route.summary}: {route.method} {call.url.removeprefix(call.base_url)}")
    return result
