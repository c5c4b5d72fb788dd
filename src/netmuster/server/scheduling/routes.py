"""The agent scheduler API, which is the same for every kind of work."""

from collections.abc import Iterator

from sqlalchemy import bindparam, select

from netmuster.extensions.server.collection import Resource
from netmuster.extensions.server.routes import Access, Call, Route
from netmuster.extensions.server.transaction import Row
from netmuster.extensions.server.values import Text
from netmuster.extensions.server.work import Work
from netmuster.model.errors import Conflict, NotFound
from netmuster.scheduler.rules import HARD_RULES, refusals
from netmuster.server.api import query, selection
from netmuster.server.api.bodies import envelope
from netmuster.server.api.views import page
from netmuster.server.scheduling.fleet import Fleet
from netmuster.server.scheduling.scheduler import Scheduler
from netmuster.server.store.tables import agents, bindings

_HOSTING = (
    agents.select()
    .join(bindings)
    .where(bindings.c.resource_id == bindparam("resource"), agents.c.agent_type == bindparam("type"))
    .order_by(agents.c.id)
)


class SchedulerApi:
    def __init__(self, scheduler: Scheduler, work: Work, resource: Resource) -> None:
        self._scheduler = scheduler
        self._work = work
        self._resource = resource
        self._key = f"{resource.name}_id"

    def routes(self) -> Iterator[Route]:
        work, name = self._work, self._resource.name
        hosted = f"/agents/{{agent_id}}/{work.hosted_path}"
        hosts = self.list_agents if work.hosts_path.endswith("s") else self.show_agent
        yield Route("GET", hosted, self.list_hosted, Access.ADMIN, f"List the {name}s that an agent hosts", lists=True)
        yield Route(
            "GET",
            f"{self._resource.path}/{{id}}/{work.hosts_path}",
            hosts,
            Access.ADMIN,
            f"Show where a {name} is",
            parameters=("fields", "verbose"),
            lists=hosts == self.list_agents,
        )
        if work.errors:
            body = envelope(f"Schedule{name.title()}", self._key, Text)
            yield Route("POST", hosted, self.add, Access.ADMIN, f"Schedule a {name} to an agent", 201, body)
            yield Route("DELETE", f"{hosted}/{{id}}", self.remove, Access.ADMIN, f"Take a {name} from an agent", 204)

    def list_hosted(self, call: Call) -> object:
        agent = call.tx.load("agent", call.path["agent_id"])
        asked = query.parse(call.query, self._resource, call.tx.caller)
        hosted = self._resource.table.c.id.in_(select(bindings.c.resource_id).where(bindings.c.agent_id == agent["id"]))
        return page(call, self._resource, asked, selection.from_table(call.tx, self._resource, asked, hosted))

    def list_agents(self, call: Call) -> object:
        tx, collection = call.tx, call.tx.registry.collections["agent"]
        asked = query.parse(call.query, collection, tx.caller)
        rows = tx.rows(_HOSTING, resource=call.path["id"], type=self._work.agent.agent_type)
        collection.complete(tx, rows)
        return page(call, collection, asked, selection.from_rows(rows, collection, asked))

    def show_agent(self, call: Call) -> Row:
        row = self._resource.load(call.tx, call.path["id"])
        for binding in self._scheduler.bindings(call.tx, row["id"]):
            return {"agent": call.view("agent", binding["agent_id"])}
        raise NotFound("NoActiveAgent", f"No agent hosts {self._resource.name} {row['id']} yet.")

    def add(self, call: Call) -> None:
        assert self._work.errors
        tx, work, name = call.tx, self._work, self._resource.name
        wrong_agent, hosted, _ = self._work.errors
        agent_id = tx.load("agent", call.path["agent_id"])["id"]
        agent = Fleet(tx).of(work.agent).get(agent_id)
        if agent is None or not agent.enabled:
            raise NotFound(
                wrong_agent, f"Agent {agent_id} is not a valid {work.agent.agent_type} or has been disabled."
            )
        row = self._resource.load(tx, getattr(call.body, self._key))
        for binding in self._scheduler.bindings(tx, row["id"]):
            if work.exclusive or binding["agent_id"] == agent_id:
                raise Conflict(hosted, f"The {name} {row['id']} is already hosted by agent {binding['agent_id']}.")
        if reasons := refusals(agent, self._scheduler.needs(tx, name, row), HARD_RULES):
            raise Conflict(
                "AgentNotEligible", f"Agent {agent_id} cannot host {name} {row['id']}: {'; '.join(reasons)}."
            )
        with work.around_adding(tx, row):
            self._scheduler.bind_by_hand(tx, name, row, agent)

    def remove(self, call: Call) -> None:
        assert self._work.errors
        tx, name, id = call.tx, self._resource.name, call.path["id"]
        agent = tx.load("agent", call.path["agent_id"])
        if self._work.exclusive:
            self._resource.load(tx, id)  # As in Neutron, an unknown router is 404, and an unknown network 409.
        binding = tx.first(bindings, resource_id=id, agent_id=agent["id"])
        if binding is None or agent["agent_type"] != self._work.agent.agent_type:
            raise Conflict(self._work.errors[2], f"The {name} {id} is not hosted by agent {agent['id']}.")
        self._scheduler.unbind_by_hand(tx, name, binding)
