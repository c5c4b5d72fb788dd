"""The real Neutron, with MariaDB and RabbitMQ, on machines like the lab's."""

import os
import subprocess
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil

from bench.peer import neutron_settings
from bench.wire import Wire
from netmuster.agent.linux import netns
from netmuster.client.waiting import wait_for
from netmuster.lab import wiring
from netmuster.lab.layout import SERVER
from netmuster.lab.machines import Machine

_API, _AGENTS = (Path(__file__).parents[2] / f".venv-neutron-{stack}" for stack in ("api", "agents"))
_ADMIN = {"X-User-Id": "admin", "X-Project-Id": "admin", "X-Roles": "admin,member,reader"}
_RABBITMQ = "/usr/lib/rabbitmq/bin/rabbitmq-server"  # The one on PATH is a wrapper for the system's service.
_CREATE_DATABASE = "create database neutron; grant all on neutron.* to neutron@'127.0.0.1' identified by 'neutron'"


class Neutron:
    name = "neutron"
    list_runs = 7

    def __init__(self, folder, switch):
        self._folder, self._switch, self.machines = folder, switch, {}
        self._server = self._boot(SERVER)
        self.wire = Wire("127.0.0.1:9696", _ADMIN, partial(netns.inside, f"/proc/{self._server.pid}/ns/net"))

    @classmethod
    @contextmanager
    def control_plane(cls, folder):
        with cls._backed(folder, _API, "openvswitch") as it:
            where = f"OS_NEUTRON_CONFIG_DIR={folder}", "OS_NEUTRON_CONFIG_FILES=neutron.conf", f"TMPDIR={folder}"
            uwsgi = "--module neutron.wsgi.api:application --master --enable-threads --lazy-apps --buffer-size 65535"
            it._spawn(SERVER, *where, _API / "bin/uwsgi", "--http-socket", it.wire.address, *uwsgi.split())
            for program in ("neutron-rpc-server", "neutron-periodic-workers"):
                it._spawn(SERVER, _API / "bin" / program, "--config-file", folder / "neutron.conf")
            it._await_agents(0)
            yield it

    @classmethod
    @contextmanager
    def data_plane(cls, folder):
        with cls._backed(folder, _AGENTS, "linuxbridge,l2population") as it:
            it._spawn(SERVER, _AGENTS / "bin/neutron-server", "--config-file", folder / "neutron.conf")
            it._await_agents(0)
            for host in ("host1", "host2"):
                it._boot(host)
                (folder / host).mkdir()
                (settings := folder / f"{host}.conf").write_text(neutron_settings.agents(folder / host, host))
                for agent in ("linuxbridge", "l3", "dhcp"):
                    path = f"PATH={_AGENTS}/bin:/usr/sbin:/usr/bin"
                    it._spawn(host, path, f"neutron-{agent}-agent", "--config-file", settings)
            it._await_agents(6)
            yield it

    @contextmanager
    def fleet(self, hosts, agents_per_host):
        """Yields a function that has the agents beat for some seconds. At other times they cost the server nothing."""
        script = Path(__file__).with_name("neutron_agents.py")
        arguments = _API / "bin/python", "-I", script, self._folder / "neutron.conf", hosts, agents_per_host
        with (
            (self._folder / "simulator.log").open("ab") as log,
            subprocess.Popen(
                self._server.command(*map(str, arguments)),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            ) as simulator,
        ):
            assert simulator.stdout.readline() == "ready\n", Path(log.name).read_text()
            self._sql("update neutron.agents set heartbeat_timestamp = utc_timestamp()")

            def beat(seconds):
                print(seconds, file=simulator.stdin, flush=True)
                return int(simulator.stdout.readline())

            yield beat

    def server_processes(self):
        """The server and its broker. MariaDB is left out, though netmuster's figures include SQLite."""
        return [each for each in psutil.Process(self._server.pid).children(True) if each.name() != "mariadbd"]

    def finish_plugging(self, host, port):
        """The agent leaves this step to Nova."""
        self.machines[host].ip(f"link set dev tap{port['id'][:11]} master brq{port['network_id'][:11]}")

    def power_off(self, host):
        wiring.uncable(self._switch, host)
        self.machines[host].power_off()

    @classmethod
    @contextmanager
    def _backed(cls, folder, environment, mechanism_drivers):
        lifeline, held = os.pipe()
        switch = Machine.start_switch(lifeline)
        try:
            wiring.build_switch(switch)
            it = cls(folder, switch)
            it._start_broker()
            it._start_database()
            (settings := folder / "neutron.conf").write_text(
                neutron_settings.server(folder, environment, mechanism_drivers)
            )
            it._server.run(f"{environment}/bin/neutron-db-manage", f"--config-file={settings}", "upgrade", "heads")
            yield it
        finally:
            switch.power_off()
            os.close(lifeline)
            os.close(held)

    def _start_broker(self):
        (home := self._folder / "broker").mkdir()
        (home / "rabbitmq.conf").write_text("loopback_users = none\n")
        (home / "plugins").write_text("[].\n")
        paths = {
            "CONF_ENV_FILE": "none",
            "CONFIG_FILE": "rabbitmq.conf",
            "ADVANCED_CONFIG_FILE": "none.config",
            "MNESIA_BASE": "mnesia",
            "LOG_BASE": "log",
            "ENABLED_PLUGINS_FILE": "plugins",
        }
        variables = (f"RABBITMQ_{name}={home / path}" for name, path in paths.items())
        self._spawn(SERVER, f"HOME={home}", "RABBITMQ_NODENAME=rabbit@localhost", *variables, _RABBITMQ)

    def _start_database(self):
        """By default it flushes at every commit, as netmuster does."""
        common = "--no-defaults", f"--datadir={self._folder}/database", f"--tmpdir={self._folder}", "--user=root"
        self._server.run("mariadb-install-db", *common, "--skip-test-db")
        options = "--socket=/run/db --bind-address=127.0.0.1 --skip-name-resolve --character-set-server=utf8mb3"
        self._spawn(SERVER, "mariadbd", *common, *options.split())
        wait_for(Path(f"/proc/{self._server.pid}/root/run/db").exists, "MariaDB", 120)
        self._sql(_CREATE_DATABASE)

    def _sql(self, statements):
        self._server.run("mariadb", "--no-defaults", "--socket=/run/db", f"--execute={statements}")

    def _await_agents(self, count):
        def have_reported():
            with suppress(ConnectionError):
                return len(self.wire.list("agents")) == count

        wait_for(have_reported, "Neutron", 300, 1)

    def _boot(self, name):
        self.machines[name] = self._switch.start_machine(name)
        wiring.cable(self._switch, name, self.machines[name])
        return self.machines[name]

    def _spawn(self, machine, *command):
        with (self._folder / f"{machine}.log").open("ab") as log:
            self.machines[machine].spawn(["env", *map(str, command)], log)
