"""The whole fleet in one answer: what is wrong, and what is worth knowing."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain

from sqlalchemy import exists, func, select

from netmuster.extensions.server.collection import Computed
from netmuster.extensions.server.routes import Access, Call, Route
from netmuster.extensions.server.set_aside import apart
from netmuster.extensions.server.transaction import Row, Transaction
from netmuster.model.errors import Unavailable
from netmuster.scheduler.placement import eligible
from netmuster.scheduler.verdicts import WITNESSES
from netmuster.server.app import rotations
from netmuster.server.app.loops import Loops
from netmuster.server.fleet import encryption, guests
from netmuster.server.link import roster
from netmuster.server.scheduling import dormant
from netmuster.server.scheduling.blame import broken_work
from netmuster.server.scheduling.fleet import Fleet
from netmuster.server.scheduling.scheduler import Scheduler
from netmuster.server.scheduling.troubles import fails_everywhere
from netmuster.server.store.nouns import opening_noun
from netmuster.server.store.tables import bindings, fleet_state, ports, relocations, troubles, workloads

_COUNTED = ("alive", "in_sync", "healthy", "cordoned", "simulated")
_MOST_PROBLEMS = 3  # Of one host.
_VITAL_LOOPS = ("journal's tail", "inbox")
_UNBUILT = select(func.count()).where(
    bindings.c.standby_agent_id.is_not(None),
    bindings.c.resource_id.not_in(select(troubles.c.id).where(troubles.c.blame.is_not(None))),
    exists().where(
        ports.c.work_id == bindings.c.resource_id, ports.c.host_id == bindings.c.host_id, ~ports.c.standby_ready
    ),
)
_PLACED = (
    select(workloads.c.resource, func.count(func.distinct(workloads.c.id)))
    .join(bindings)
    .group_by(workloads.c.resource)
)


class FleetStatus:
    def __init__(self, scheduler: Scheduler, loops: Loops, set_aside: Callable[[Transaction], dict[str, str]]) -> None:
        self._set_aside = set_aside
        self._scheduler = scheduler
        self._loops = loops
        self.servers: Callable[[], Collection[str]] = tuple  # The run ids of those that are present.
        self.addon_faults: Callable[[Transaction], list[str]] = lambda tx: []

    def route(self) -> Route:
        return Route(
            "GET",
            "/status",
            lambda call: {"status": self.read(call.tx, all_hosts(call.tx))},
            Access.ADMIN,
            "Show the fleet's state",
        )

    def readiness(self, call: Call) -> Row:
        for name, health in self._loops.all.items():
            if health.failure and name in _VITAL_LOOPS:
                raise Unavailable("ServiceUnavailable", f"The server's {name} is failing.")
        call.tx.find(fleet_state)
        return {"status": "ready"}

    def read(self, tx: Transaction, hosts: list[Row]) -> Row:
        (state,), short = tx.find(fleet_state), Counter(self._shortfalls(tx))
        members = [host for host in hosts if host["member"]]
        faults = [f"Nothing is being moved: {state['brake']}."] if state["brake"] else []
        faults += [
            f"The server's {name} is failing: {it.failure}" for name, it in self._loops.all.items() if it.failure
        ]
        faults += [f"{name} failed, and is set aside: {cause}" for name, cause in self._set_aside(tx).items()]
        faults += self.addon_faults(tx)
        faults += [fault for host in members for fault in _faults(host)]
        if short["owner"]:
            faults.append(f"Replicas waiting for an agent: {short['owner']}. `netmuster explain` says why.")
        if unbuilt := short["standby"] + tx.values(_UNBUILT)[0]:
            faults.append(f"Standbys not built yet: {unbuilt}.")
        broken = list(self._broken(tx))
        # One project can break what is its own. What breaks that of several is for the operator to find.
        is_widespread = len({project_id for project_id, _ in broken}) > 1
        warnings: list[str] = []
        (faults if is_widespread else warnings).extend(news for _, news in broken)
        tunnels = encryption.describe(tx)
        for lines, more in zip((faults, warnings), encryption.in_words(tunnels), strict=True):
            lines += more
        warnings += guests.stranded(tx)
        warnings += dormant.warnings(tx)
        warnings += rotations.warnings(tx, hosts)
        # With a witness, hosts fail over by themselves.
        vital_machine = state["sole_machine"] if sum(host["member"] for host in hosts) <= WITNESSES else ""
        warnings += [f"{host['name']}: {warning}" for host in hosts for warning in _warnings(host, vital_machine)]
        known = roster.listing(tx, self.servers())
        warnings += [f"The server at {it['name']} is away." for it in known if not it["present"]]
        if short["room"]:
            warnings.append(f"Replicas with no standby, as no other agent is eligible: {short['room']}.")
        warnings += [
            f"The {each['title']} is waiting. {each['status_description']}"
            for status in ("WAITING", "RUNNING")
            for each in tx.find(relocations, status=status)
            if each["status_description"]
        ]
        return {
            "ok": not faults,
            "faults": faults,
            "warnings": warnings,
            "servers": known,
            "unplaced": short["owner"],
            "unprotected": unbuilt + short["room"],
            "broken": len(broken),
            "tunnels": tunnels,
            "brake": state["brake"],
            "hosts": {"joined": len(hosts), "members": len(members)}
            | {key: sum(host[key] for host in members) for key in _COUNTED},
            "work": dict(tx.execute(_PLACED).all()),
            "loops": {
                name: {"last_good_run": it.last_good_run, "failure": it.failure} for name, it in self._loops.all.items()
            },
        }

    def _broken(self, tx: Transaction) -> Iterator[tuple[str, str]]:
        """Of each that fails everywhere, its project and what to say."""
        for id, blame in broken_work(tx).items():
            for resource in (it["resource"] for it in tx.find(workloads, id=id)):
                if resource in self._scheduler.work:
                    row = tx.load(resource, id)
                    title = f"{row['name']} ({id})" if row["name"] else id
                    yield row.get("project_id", ""), f"{opening_noun(tx, resource)} {title} {fails_everywhere(blame)}"

    def _shortfalls(self, tx: Transaction) -> Iterator[str]:
        """Of all that waits. Work whose plugin raises is left out here, since the backlog names it."""
        fleet, found = Fleet(tx), {}

        def look(tx: Transaction, waiting: Sequence[Row]) -> None:
            found.update({each["id"]: list(self._lacks(tx, each, fleet)) for each in waiting})

        apart(tx, tx.find(workloads, waiting=True), look)
        return chain.from_iterable(found.values())

    def _lacks(self, tx: Transaction, workload: Row, fleet: Fleet) -> Iterator[str]:
        """What each replica lacks: an "owner", a "standby" that it is about to get, or "room" for one."""
        if (work := self._scheduler.work.get(workload["resource"])) is None:
            return
        row, bound = tx.load(work.resource, workload["id"]), self._scheduler.bindings(tx, workload["id"])
        yield from ["owner"] * (work.replicas(tx.settings) - len(bound) if work.is_due(tx, row) else 0)
        bare = sum(not binding["standby_agent_id"] for binding in bound)
        if bare and work.fails_over(tx.settings, row) and tx.find(ports, work_id=row["id"]):
            taken = {binding[key] for binding in bound for key in ("agent_id", "standby_agent_id")}
            taken.add(workload["retry_at"] and workload["shunned_agent_id"])
            free = [agent for agent in fleet.of(work.agent).values() if agent.id not in taken]
            has_room = free and eligible(free, self._scheduler.needs(tx, work.resource, row))
            yield from ["standby" if has_room else "room"] * bare


def all_hosts(tx: Transaction) -> list[Row]:
    collection = tx.registry.collections["host"]
    assert isinstance(collection, Computed)
    return collection.listed(tx)


def _faults(host: Row) -> Iterator[str]:
    if not host["alive"]:
        yield f"{host['name']} is not alive: {host['not_alive_reason']}."
        return
    if not host["in_sync"]:
        yield f"{host['name']} is not in sync: {host['not_in_sync_reason']}."
    if not host["healthy"]:
        told, rest = " ".join(host["problems"][:_MOST_PROBLEMS]), host["problems"][_MOST_PROBLEMS:]
        yield f"{host['name']} is not healthy: {told}" + f" `netmuster host show` has {len(rest)} more." * bool(rest)


def _warnings(host: Row, vital_machine: str) -> Iterator[str]:
    yield from host["warnings"]
    if not host["member"]:
        yield "It is not a member: it has yet to be admitted, or was evicted."
    if (
        vital_machine
        and host["condition"].get("machine") == vital_machine
        and any(agent["load"] for agent in host["agents"])
    ):
        yield "It shares a machine with the only server, and its work cannot fail over until there is a third host."
