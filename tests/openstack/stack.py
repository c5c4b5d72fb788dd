"""An OpenStack cloud in the lab, with netmuster as its network service.

The lab's server runs MariaDB, RabbitMQ, Keystone, Placement and Nova's controllers. host1 and host2 run nova-compute.
Each public endpoint is also on the real loopback, for the tests and for Horizon.
"""

import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import requests
from keystoneauth1.identity.v3 import Password
from keystoneauth1.session import Session

from netmuster.client.api import Client
from netmuster.client.waiting import wait_for
from netmuster.lab.processes import free_port
from tests.openstack import settings
from tests.openstack.settings import CONTROLLER, PASSWORD, PORTS
from tests.support import hypervisor
from tests.support.http import Caller, log_in
from tests.support.lab import running_site
from tests.support.pages import PROJECT

BIN = PROJECT / ".venv-openstack/bin"
PROGRAMS = BIN / "python", "-P", "-Wignore", Path(__file__).with_name("programs.py")
COMPUTES = "host1", "host2"
_RABBITMQ = "/usr/lib/rabbitmq/bin/rabbitmq-server"  # The one on PATH is a wrapper for the system's service.
_START_SECONDS = 400


class Stack:
    def __init__(self, site, folder):
        self.site, self.folder = site, folder
        self.urls = {kind: f"http://127.0.0.1:{free_port()}" for kind in ("identity", "compute", "image")}
        self.urls["network"] = site.api.url
        self._ca_file = site.lab.layout.path("server", "ca.pem")

    def account(self, user, project, *roles):
        """Makes the user, and the project if need be, and logs in."""
        admin = self.log_in("admin", "admin")
        (found,) = admin.get(f"/v3/projects?name={project}") or [admin.create("v3/projects", name=project)]
        new = admin.create("v3/users", name=user, password=PASSWORD)
        for (held,) in (admin.get(f"/v3/roles?name={role}") for role in roles):
            admin.expect(204, "PUT", f"/v3/projects/{found['id']}/users/{new['id']}/roles/{held['id']}")
        return self.log_in(user, project)

    def log_in(self, user, project):
        return log_in(self.urls["identity"], user, PASSWORD, project)

    def network(self, login):
        return replace(login, url=self.urls["network"])

    def nova(self, login, method, path, body=None):
        headers = {"OpenStack-API-Version": "compute 2.74"}
        reply = replace(login, url=self.urls["compute"]).request(method, f"^/v2.1{path}", body, headers)
        assert reply.ok, f"{method} {path}: {reply.text}"
        return next(iter(reply.json().values())) if reply.content else None

    @contextmanager
    def nova_unreachable(self):
        chain = f"type filter hook output priority 0; tcp dport {PORTS['compute']} reject with tcp reset;"
        self._run("nft", f"table ip cut {{ chain out {{ {chain} }}; }}")
        yield
        self._run("nft", "delete table ip cut")

    def expired_login(self, user, project):
        """From a second Keystone with the same keys, whose tokens last for two seconds."""
        (folder := self.folder / "brief").mkdir()
        (folder / "keystone.conf").write_text(settings.keystone(self.folder) + "[token]\nexpiration = 2\n")
        with socket.create_server(("127.0.0.1", port := free_port())) as it:
            command = f"OS_KEYSTONE_CONFIG_DIR={folder}", *PROGRAMS, "identity", f"{it.fileno()}@"
            self._spawn("brief", *command, pass_fds=[it.fileno()])
        login = log_in(f"http://127.0.0.1:{port}", user, PASSWORD, project)
        wait_for(lambda: login.request("GET", "/v3/auth/projects").status_code == 401, "the token to expire")
        return login

    def log_of(self, name):
        return (self.folder / f"{name}.log").read_text()

    def start(self):
        self._write_settings()
        self._start_broker()
        self._start_database()
        with ThreadPoolExecutor() as pool:
            nova_is_ready = pool.submit(self._make_novas_databases)
            self._start_keystone()
            for name in ("placement", "image"):
                self._serve(name)
            self._put_netmuster_behind_keystone()
            nova_is_ready.result()
        self._await_ports(5672, PORTS["placement"])
        self._start_nova()

    def _write_settings(self):
        folder = self.folder
        (folder / "keystone.conf").write_text(settings.keystone(folder))
        (folder / "placement.conf").write_text(settings.placement())
        shutil.copy(BIN.parent / "etc/nova/api-paste.ini", folder)
        for host, place in ((None, folder), *((host, folder / host) for host in COMPUTES)):
            (place / "instances").mkdir(parents=True)
            (place / "nova.conf").write_text(settings.nova(place, self._ca_file, host))

    def _start_broker(self):
        (home := self.folder / "broker").mkdir()
        (home / "rabbitmq.conf").write_text("loopback_users = none\n")
        (home / "plugins").write_text("[].\n")
        files = {"CONFIG_FILE": "rabbitmq.conf", "ENABLED_PLUGINS_FILE": "plugins", "CONF_ENV_FILE": "none"}
        variables = (
            f"RABBITMQ_{it}={home / path}" for it, path in (files | {"MNESIA_BASE": "db", "LOG_BASE": ""}).items()
        )
        self._spawn("rabbitmq", f"HOME={home}", "RABBITMQ_NODENAME=rabbit@localhost", *variables, _RABBITMQ)

    def _start_database(self):
        common = "--no-defaults", f"--datadir={self.folder}/database", f"--tmpdir={self.folder}", "--user=root"
        self._run("mariadb-install-db", *common, "--skip-test-db")
        options = "--socket=/run/db --bind-address=127.0.0.1 --skip-name-resolve --character-set-server=utf8mb3"
        self._spawn("mariadb", "mariadbd", *common, *options.split())
        self._await_ports(3306)
        statements = "".join(f"create database {name};" for name in settings.DATABASES)
        statements += f"grant all on *.* to openstack@'127.0.0.1' identified by '{PASSWORD}'"
        self._run("mariadb", "--no-defaults", "--socket=/run/db", f"--execute={statements}")

    def _make_novas_databases(self):
        self._manage("nova", "api_db", "sync")
        self._manage("nova", "cell_v2", "map_cell0", "--database_connection", settings.database("nova_cell0"))
        self._manage("nova", "cell_v2", "create_cell", "--name", "cell1")
        self._manage("nova", "db", "sync")

    def _start_keystone(self):
        self._manage("keystone", "db_sync")
        self._manage("keystone", "fernet_setup", "--keystone-user=0", "--keystone-group=0")
        urls = f"public-url={self.urls['identity']}/v3", f"internal-url=http://{CONTROLLER}:5000/v3"
        options = *urls, f"password={PASSWORD}", "region-id=RegionOne"
        self._manage("keystone", "bootstrap", *(f"--bootstrap-{each}" for each in options))
        self._serve("identity")
        admin, inside = self.log_in("admin", "admin"), {it: f"http://{CONTROLLER}:{PORTS[it]}" for it in PORTS}
        inside["network"] = f"https://{CONTROLLER}:9696"
        for kind in ("placement", "compute", "image", "network"):
            service = {"service_id": admin.create("v3/services", type=kind, name=kind)["id"], "region_id": "RegionOne"}
            for interface, url in (("internal", inside[kind]), ("public", self.urls.get(kind, inside[kind]))):
                admin.create("v3/endpoints", service, interface=interface, url=url + "/v2.1" * (kind == "compute"))
        self.account("nova", "service", "service")
        self.account("netmuster", "service", "service", "admin")

    def _put_netmuster_behind_keystone(self):
        (self.folder / "netmuster.conf").write_text(settings.netmuster(self._ca_file))
        domains = {"user_domain_id": "default", "project_domain_id": "default"}
        auth = Password(
            f"{self.urls['identity']}/v3", username="admin", password=PASSWORD, project_name="admin", **domains
        )
        self.site.api = self.site.lab.api = Client(Session(auth))
        self.restart_netmuster()

    def restart_netmuster(self):
        self.site.fault("server", "kill")
        self.site.restart("server")
        wait_for(lambda: Caller(self.urls["network"]).request("GET", "^/healthz").ok, "netmuster")
        self.site.lab.wait_until_in_sync()

    def _start_nova(self):
        control = self.folder / "hypervisor"
        self._spawn("hypervisor", sys.executable, "-IS", hypervisor.__file__, control)
        for name in ("conductor", "scheduler"):
            self._spawn(name, BIN / f"nova-{name}", "--config-file", self.folder / "nova.conf")
        for name in ("compute", "metadata"):
            self._serve(name)
        for host in COMPUTES:
            command = *PROGRAMS, "nova-compute", "--config-file", self.folder / host / "nova.conf"
            self._spawn(f"nova-{host}", f"HYPERVISOR={control}", f"PYTHONPATH={PROJECT}", *command, on=host)
        self._await_ports(PORTS["compute"], PORTS["metadata"])
        admin = self.log_in("admin", "admin")

        def have_registered():
            self._manage("nova", "cell_v2", "discover_hosts")
            return len(self.nova(admin, "GET", "/os-hypervisors")) == len(COMPUTES)

        wait_for(have_registered, "nova-compute", _START_SECONDS)
        self.nova(admin, "POST", "/flavors", {"flavor": {"id": "1", "name": "small", "ram": 64, "vcpus": 1, "disk": 1}})

    def _serve(self, name):
        if name not in self.urls:
            self._spawn(name, *PROGRAMS, name, PORTS[name])
            return
        with socket.create_server(("127.0.0.1", int(self.urls[name].rpartition(":")[2]))) as public:
            self._spawn(name, *PROGRAMS, name, PORTS[name], f"{public.fileno()}@", pass_fds=[public.fileno()])

    def _await_ports(self, *ports):
        listening = self.site.lab.machine("server").run
        wait_for(lambda: all(f":{it} " in listening("ss", "-Hltn") for it in ports), f"ports {ports}", _START_SECONDS)

    def _manage(self, service, *arguments):
        self._run(BIN / f"{service}-manage", "--config-file", self.folder / f"{service}.conf", *arguments)

    def _run(self, *command):
        self.site.lab.machine("server").run(*self._in_environment(command))

    def _spawn(self, name, *command, on="server", pass_fds=()):
        with (self.folder / f"{name}.log").open("ab") as log:
            self.site.lab.machine(on).spawn(self._in_environment(command), log, pass_fds)

    def _in_environment(self, command):
        folders = (f"OS_{name}_CONFIG_DIR={self.folder}" for name in ("KEYSTONE", "PLACEMENT", "NOVA"))
        own = (
            "OS_NOVA_DISABLE_EVENTLET_PATCHING=1",
            "PYTHONWARNINGS=ignore",
            f"PATH={BIN}:/usr/sbin:/usr/bin:/sbin:/bin",
        )
        return ["env", *folders, *own, *map(str, command)]

    @contextmanager
    def horizon(self):
        """Yields its URL."""
        own = f"HORIZON_FILES={self.folder}/static", f"KEYSTONE_URL={self.urls['identity']}/v3"
        with (
            socket.create_server(("127.0.0.1", free_port())) as listener,
            (self.folder / "horizon.log").open("ab") as log,
        ):
            command = self._in_environment([*own, *PROGRAMS, "dashboard", f"{listener.fileno()}@"])
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            process = subprocess.Popen(command, stdout=log, stderr=log, pass_fds=[listener.fileno()])
        try:
            with suppress(requests.ConnectionError):  # The first page compiles the styles.
                requests.get(f"{url}/auth/login/", timeout=_START_SECONDS).raise_for_status()
            assert process.poll() is None, self.log_of("horizon")
            yield url
        finally:
            process.kill()
            process.wait()


@contextmanager
def running_stack(folder):
    (own := folder / "netmuster.conf").touch(0o600)
    with running_site(folder / "lab", host_config=[("server", own)]) as site:
        (stack := Stack(site, folder)).start()
        yield stack
