"""Answers the hosts' calls."""

import asyncio
import logging
import time
import uuid
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from netmuster.extensions.server.history import Origin
from netmuster.extensions.server.host_calls import HostCall
from netmuster.extensions.server.transaction import SERVER, Transaction
from netmuster.model import link
from netmuster.model.errors import ApiError, BadRequest, NotAllowed, TooMany
from netmuster.server.api import bodies
from netmuster.server.api.history.recording import record_request
from netmuster.server.api.writes import write_for_plugin
from netmuster.server.link.session import Session
from netmuster.server.link.spreading import Spreading
from netmuster.server.metering import limits
from netmuster.server.store.database import Cost, Database
from netmuster.server.store.tables import nsdb_hosts, tunnel_zone_hosts

log = logging.getLogger(__name__)


class Calls:
    def __init__(self, calls: Iterable[HostCall], database: Database, spreading: Spreading) -> None:
        self._calls = {call.name: call for call in calls}
        self._database, self._spreading = database, spreading

    def take(self, session: Session, call: link.Call) -> None:
        if len(session.answers) > 2 * limits.CALLS_PER_HOST:
            raise TooMany("answers that this host does not read", seconds=10)
        if len(session.calls) < limits.CALLS_PER_HOST:
            session.calls.add(task := asyncio.create_task(self._answer(session, call)))
            task.add_done_callback(session.calls.discard)
        else:
            session.say(_refusal(call, TooMany("calls from this host at once", seconds=1)))

    async def _answer(self, session: Session, call: link.Call) -> None:
        began, network_ids = time.monotonic(), set[str]()
        try:
            session.say(link.Answer(call.number, await self._run(session, call, network_ids)))
        except ApiError as error:
            session.say(_refusal(call, error))
        except Exception:
            log.exception("The call %r of host %s failed", call.name, session.host_id)
            session.say(_refusal(call, ApiError("The server has failed. Its log explains why.")))
        else:
            if call.awaits_spread:
                await self._spreading.wait(began, network_ids)
                session.say(link.Spread(call.number))

    async def _run(self, session: Session, call: link.Call, network_ids: set[str]) -> object:
        if (known := self._calls.get(call.name)) is None:
            raise BadRequest(f"The server takes no call named {call.name}.")
        host_id = session.host_id
        work = partial(_handle, known, session, bodies.validate(known.body, call.body), network_ids)
        caller = replace(SERVER, project_id=f"host {host_id}")  # It takes its turn at the writer as a project does.
        if known.only_reads:
            return await self._database.read_for(host_id, Cost.SLIGHT, work, caller)
        return await write_for_plugin(self._database, work, caller)


def _handle(call: HostCall, session: Session, body: object, network_ids: set[str], tx: Transaction) -> object:
    if not tx.find(tunnel_zone_hosts, host_id=session.host_id):
        raise NotAllowed(link.NOT_A_MEMBER, "This host is not a member. Run `netmuster host admit` first.")
    host = tx.get(nsdb_hosts, session.host_id)
    tx.actor = f"host {host['name']}"
    tx.origin = Origin(tx.caller, session.address, f"req-{uuid.uuid4()}", call.name, host["name"])
    result = call.handler(tx, host, body)
    if tx.has_written and call.is_recorded and not call.only_reads:
        record_request(tx)
    network_ids.update(task.row["network_id"] for task in tx.tasks if "network_id" in task.row)
    return result


def _refusal(call: link.Call, error: ApiError) -> link.Answer:
    is_passing = error.is_passing or error.retry_after is not None
    return link.Answer(call.number, refusal=link.CallRefusal(error.type, str(error), is_passing))
