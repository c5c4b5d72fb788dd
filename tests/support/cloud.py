"""A real server and simulated hosts on a thread of the test's own process, with a wall clock that the test can move."""

import asyncio
import itertools
import os
import subprocess
import sys
import threading
import time
from contextlib import AsyncExitStack, contextmanager
from functools import cached_property
from pathlib import Path

import uvloop
import yaml

from netmuster.agent.runtime.identity import Contact, Identity
from netmuster.agent.runtime.roles import load_roles
from netmuster.client.waiting import wait_for
from netmuster.lab.processes import free_port
from netmuster.lab.simulated import SimulatedHost, simulated_settings
from netmuster.model.join_token import JoinToken
from netmuster.model.link import ProbeReport
from netmuster.model.settings import Database, Settings
from netmuster.server.app.server import running
from netmuster.server.transport.addresses import Addresses, Listener
from tests.support import forks
from tests.support.http import Caller, log_in

BIN = Path(sys.executable).parent


def run_program(name, *arguments, clouds=None, cloud="netmuster"):
    """One of this environment's programs, such as `openstack` or `netmuster`."""
    arguments, environment = list(map(str, arguments)), _environment(clouds, cloud)
    if forks.can_fork(name):
        return forks.run([name, *arguments], environment, timeout=120)
    return subprocess.run([BIN / name, *arguments], env=environment, capture_output=True, text=True, timeout=120)


@contextmanager
def daemon(*arguments, clouds=None):
    """A `netmuster` command that runs until it is stopped. Its log goes where the test's own does."""
    command = [BIN / "netmuster", *map(str, arguments)]
    with subprocess.Popen(command, env=_environment(clouds, "netmuster"), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def _environment(clouds, cloud):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("OS_")}
    return environment | ({"OS_CLIENT_CONFIG_FILE": str(clouds), "OS_CLOUD": cloud} if clouds else {})


class Cloud:
    def __init__(self, folder, database=None):
        self.database = database
        self.folder = folder
        self.clouds_file = folder / "clouds.yaml"
        self.url = f"http://127.0.0.1:{free_port()}"
        self.anonymous = Caller(self.url)
        self.hosts = []
        self.server = None
        self._clock_offset = 0
        self._numbers = itertools.count(1)
        self._stack = AsyncExitStack()
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def start(self, settings=None, **sections):
        """Settings go by section: `start(default={"dhcp_agents_per_network": 2})`. A running server is restarted."""
        self.stop()
        addresses = Addresses([Listener.bind(self.url.removeprefix("http://"))])
        settings = settings or Settings.model_validate(sections)
        if self.database:
            settings = settings.model_copy(update={"database": Database(connection=self.database)})
        server = running(settings, self.folder, addresses, lambda: time.time() + self._clock_offset)
        self.server = self.call(self._stack.enter_async_context(server))
        return self

    def stop(self):
        self.call(self._stack.aclose())

    def close(self):
        for host in self.hosts:
            host.stop()
        self.stop()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self.server = None  # Caches lead here by way of the clock, and would keep hundreds of servers in memory.

    def call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    def advance(self, seconds):
        """Moves the clock of tokens and holds. Liveness runs on the real, monotonic one."""
        self._clock_offset += seconds

    def rows(self, table):
        """In the order of their ids, since PostgreSQL has none of its own."""
        return self.call(self.server.database.read(lambda tx: tx.rows(table.select().order_by(table.c.id))))

    def log_in(self, cloud):
        return log_in(self.url, **yaml.safe_load(self.clouds_file.read_text())["clouds"][cloud]["auth"])

    @cached_property
    def admin(self):
        return self.log_in("netmuster")

    @cached_property
    def member(self):
        return self.log_in("netmuster-demo")

    def account(self, role, project="demo"):
        """A new user with one role, in a project that is made if need be."""
        admin, name = self.admin, f"user{next(self._numbers)}"
        found = admin.get(f"/v3/projects?name={project}")
        project_id = (found[0] if found else admin.create("v3/projects", name=project))["id"]
        user = admin.create("v3/users", name=name, password="secret")
        (role,) = admin.get(f"/v3/roles?name={role}")
        admin.expect(204, "PUT", f"/v3/projects/{project_id}/users/{user['id']}/roles/{role['id']}")
        return log_in(self.url, name, "secret", project)

    def new_host(self, name, zone="nova", roles=None, token=None, identity=None, **sections):
        """A host that has not been started. Without a token it must be one that the server knows."""
        address = f"192.0.2.{next(self._numbers)}"
        settings = Settings.model_validate(simulated_settings(name, zone, address).model_dump() | sections)
        secret = JoinToken.parse(token).secret if token else None
        contact = Contact((self.url,), None)
        host = Host(
            self, SimulatedHost(settings, address, load_roles(roles), identity or Identity.new(), contact, secret)
        )
        self.hosts.append(host)
        return host

    def join(self, name, admit=True, **options):
        """Returns once the host is linked and in sync."""
        return self.new_host(name, token=self.admin.create("join_tokens", admit=admit)["token"], **options).start()

    def settle(self):
        """Until every running host has applied, and reported on, all that was asked before this call."""
        running = {host.id for host in self.hosts if host.is_running}
        wait_for(
            lambda: running <= {host["id"] for host in self.admin.get("/hosts?in_sync=true")}, "hosts to be in sync"
        )

    def status(self):
        return self.admin.get("/status")

    def await_calm(self):
        wait_for(lambda: self.status()["ok"], "all to be well")

    def assignments(self, resource):
        """Each replica's host, and its standby's."""
        (found,) = self.admin.get(f"/explanations?resource={resource['id']}")
        return {each["host"]: each["standby"] for each in found["placements"]}

    def loads(self):
        return [sum(agent["load"] for agent in host["agents"]) for host in self.admin.get("/hosts")]

    def events(self, kind):
        return [event["message"] for event in self.admin.get(f"/events?kind={kind}")]

    def routers(self, count):
        self.admin.update("quotas", self.admin.project_id, router=-1)
        _, subnet = self.admin.network_with_subnet("172.16.0.0/16", {"router:external": True}, enable_dhcp=False)
        body = {"routers": [{"external_gateway_info": {"network_id": subnet["network_id"]}}] * count}
        return self.admin.expect(201, "POST", "/routers", body)["routers"]

    def hosts_of(self, path):
        """The host names behind a scheduler route, such as /networks/ID/dhcp-agents."""
        return sorted(agent["host"] for agent in self.admin.get(path))


class Host:
    def __init__(self, cloud, simulated):
        self.simulated = simulated
        self.identity = simulated.link.key.newest
        self.id = self.identity.id
        self.name = simulated.link.latest.facts.name
        self.address = simulated.link.latest.facts.tunnel_address
        self._cloud = cloud
        self._task = None

    @property
    def is_running(self):
        return self._task is not None and not self._task.done()

    def begin_linking(self):
        async def begin():
            self.simulated.welcomed.clear()
            self._task = asyncio.create_task(self.simulated.link.run())

        self._cloud.call(begin())

    def start(self):
        """Raises the server's refusal, if there is one."""
        self.begin_linking()
        wait_for(lambda: self.simulated.welcomed.is_set() or self._task.done(), f"{self.name} to link")
        if self._task.done():
            self._task.result()
        self._cloud.settle()
        return self

    def stop(self):
        """Closes its link, as an agent does that is stopped."""

        async def end():
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)

        if self._task:
            self._cloud.call(end())

    def die(self):
        self.stop()
        wait_for(lambda: not self._cloud.admin.get(f"/hosts/{self.id}")["alive"], f"{self.name} to be dead")

    def loses(self, *lost, hears=()):
        """Reports, as its probes would, that these hosts have stopped answering."""
        probes = ProbeReport(heard=tuple(host.id for host in hears), lost=tuple(host.id for host in lost))
        self._cloud._loop.call_soon_threadsafe(self.simulated.link.hear, probes)

    def takes_over_from(self, lost):
        """As it would once its witnesses had agreed. Returns whether it took anything."""

        async def take():
            simulated = self.simulated
            has_taken = simulated.host.take_over({lost.id}, (), simulated.link.latest.statuses)
            simulated.host.plan()
            simulated.link.report(simulated.report())
            return has_taken

        return self._cloud.call(take())

    def agent(self, agent_type):
        (agent,) = self._cloud.admin.get(f"/agents?host={self.name}&agent_type={agent_type}")
        return agent

    def wanted(self, type):
        """Its wanted state of one type, such as `Network`, by id."""
        return dict(self.simulated.host.wanted.all(type))
