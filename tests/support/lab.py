"""Verbs for tests that run in the lab."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import psutil
import yaml

from netmuster.agent.linux.programs import SEARCH_PATH
from netmuster.client.waiting import wait_for
from netmuster.lab import faults, guests, machines
from netmuster.lab.lab import Lab
from netmuster.lab.traffic import answered_pings
from tests.support import forks
from tests.support.http import log_in

_TRACEBACK = re.compile(r"^(?:.*\n)?.*Traceback.*(?:\n .*)*(?:\n(?!.*Traceback).*)?", re.MULTILINE)
_TRAFFIC = sys.executable, "-P", str(Path(__file__).with_name("traffic.py"))
_TELL = """
import select, socket, sys
both = {"family": socket.AF_INET6, "dualstack_ipv6": True}
listeners = [socket.create_server(("", int(port)), **both) for port in sys.argv[1:]]
while ready := select.select(listeners, [], [], 120)[0]:
    connection, caller = ready[0].accept()
    connection.send(caller[0].removeprefix("::ffff:").encode())
    connection.close()
"""


class Site:
    """A running lab."""

    def __init__(self, lab):
        self.lab = lab
        self.api = lab.api
        self.has_had_a_fault = False

    def run(self, name, *command, check=True, input=None):
        command, environment = list(map(str, command)), self.lab.environment
        if name not in self.lab.layout.guests and _can_fork(self.lab.machine(name), self.lab.layout.python, command[0]):
            done = forks.run(command, environment, input, 90, inside=self.lab.machine(name).pid)
        else:
            line = self.lab.command(name, *command)
            done = subprocess.run(line, env=environment, input=input, capture_output=True, text=True, timeout=90)
        assert not check or done.returncode == 0, f"{command} on {name}: {done.stderr or done.stdout}"
        return done

    def out(self, name, *command):
        return self.run(name, *command).stdout

    @contextmanager
    def background(self, name, *command, output=subprocess.DEVNULL):
        """Yields the program's own process, which is ended with the block."""
        line = self.lab.command(name, *map(str, command))
        with subprocess.Popen(line, env=self.lab.environment, stdout=output, stderr=subprocess.DEVNULL) as entry:
            (process,) = wait_for(psutil.Process(entry.pid).children, f"{command[0]} to start")
            try:
                yield process
            finally:
                with suppress(psutil.NoSuchProcess):
                    process.kill()

    def project(self, name):
        """The id of a new one."""
        return log_in(self.api.url, **self.credentials).create("v3/projects", name=name)["id"]

    @property
    def credentials(self):
        """The administrator's."""
        return yaml.safe_load(self.lab.clouds_file.read_text())["clouds"]["netmuster"]["auth"]

    def network(self, cidr="10.0.0.0/24", network=None, **subnet):
        created = self.api.create("networks", **network or {})
        owner = {"project_id": created["project_id"], "network_id": created["id"]}
        return created | {
            "subnet": self.api.create("subnets", cidr=cidr, ip_version=6 if ":" in cidr else 4, **owner, **subnet)
        }

    def public_network(self):
        flat = {"provider:network_type": "flat", "provider:physical_network": "public"}
        return self.network("198.18.0.0/16", {"name": "public", "router:external": True, **flat}, enable_dhcp=False)

    def router(self, *networks, gateway=None, on=None):
        """Returns it once it is built."""
        id = self.api.create("routers")["id"]
        if on:
            self.api.call("POST", f"/agents/{self.agent(on, 'L3 agent')['id']}/l3-routers", {"router_id": id})
        if gateway:
            self.api.update("routers", id, external_gateway_info={"network_id": gateway["id"]})
        for network in networks:
            self.api.call("PUT", f"/routers/{id}/add_router_interface", {"subnet_id": network["subnet"]["id"]})
        self.settle()
        router = self.api.show("routers", id)
        assert router["status"] == "ACTIVE", router["status_description"]
        return router

    def where(self, resource):
        """The host of a router, a pool or a network's DHCP."""
        (placement,) = self.api.list("explanations", resource=resource["id"])[0]["placements"]
        return placement["host"]

    def standby(self, resource):
        return self.api.list("explanations", resource=resource["id"])[0]["placements"][0]["standby"]

    def move_router(self, router, host):
        self.api.call("DELETE", f"/agents/{self.agent(self.where(router), 'L3 agent')['id']}/l3-routers/{router['id']}")
        self.api.call("POST", f"/agents/{self.agent(host, 'L3 agent')['id']}/l3-routers", {"router_id": router["id"]})
        self.settle()

    def floating_ip(self, public, guest):
        port_id = self.api.find("ports", guest)["id"]
        id = self.api.create("floatingips", floating_network_id=public["id"], port_id=port_id)["id"]
        self.settle()
        return self.api.show("floatingips", id)

    @contextmanager
    def telling_callers(self, name, *ports):
        """Listens on TCP ports, and tells each caller the address that it came from."""
        with self.background(name, sys.executable, "-c", _TELL, *ports):
            wait_for(lambda: f":{ports[-1]} " in self.out(name, "ss", "-Hltn"), f"{name} to listen")
            yield

    def call(self, client, address, port):
        """What the listener said, or "" if it could not be reached."""
        return self.run(client, "busybox", "nc", "-w1", address, port, check=False, input="").stdout

    def seen_as(self, client, server, address):
        """The source address that `server` sees when `client` connects to `address`."""
        with self.telling_callers(server, 7000):
            return wait_for(lambda: self.call(client, address, 7000), f"{client} to connect to {address}")

    def guest(self, name, host, network):
        """It is filtered, but lets anybody ping it and call it. `Tenant` is for tests of the filter."""
        address = guests.add_guest(self.lab, name, host, network["id"])
        self.open_default_group(network["project_id"])
        self.settle()
        return address

    def open_default_group(self, project_id):
        for group in self.api.list("security-groups", project_id=project_id, name="default"):
            if not any(rule["protocol"] for rule in group["security_group_rules"]):
                common = {"security_group_id": group["id"], "project_id": project_id, "direction": "ingress"}
                rules = [
                    common | {"ethertype": version, "protocol": protocol}
                    for version in ("IPv4", "IPv6")
                    for protocol in ("icmp", "tcp", "udp")
                ]
                self.api.call("POST", "/security-group-rules", {"security_group_rules": rules})

    def allow(self, guest, address):
        self.api.update("ports", self.api.find("ports", guest)["id"], allowed_address_pairs=[{"ip_address": address}])
        self.settle()

    def settle(self):
        """Until every host that is alive has applied all that was asked before this call."""
        wait_for(lambda: all(host["in_sync"] for host in self.api.list("hosts", alive=True)), "the hosts to be in sync")

    def await_calm(self, seconds=90):
        """Until `netmuster status` would exit with 0, and so every standby is built."""
        wait_for(lambda: self.api.call("GET", "/status")["status"]["ok"], "all to be well", seconds)

    def relocate(self, kind, host=None, **more):
        id = self.api.create("relocations", kind=kind, host_id=host and self.host(host)["id"], **more)["id"]
        wait_for(lambda: self.api.show("relocations", id)["status"] == "DONE", f"the {kind}", 90, 0.1)

    def reaches(self, name, address, *options):
        return answered_pings(self.lab, name, address, *options, count=2, wait=0.5) > 0

    def await_reach(self, name, address, *options):
        wait_for(lambda: self.reaches(name, address, *options), f"{name} to reach {address}")

    def db(self, *command):
        self.run("server", "netmuster", "db", *command, "--state-dir", self.lab.layout.path("server"))

    def host(self, name):
        return self.api.find("hosts", name)

    def agent(self, host, agent_type):
        (agent,) = self.api.list("agents", host=host, agent_type=agent_type)
        return agent

    def admit(self, name):
        host = self.host(name)
        self.api.create("agent_memberships", agent_id=host["id"], ip_address=host["tunnel_address"])
        self.settle()

    def evict(self, name):
        self.api.delete("agent_memberships", self.host(name)["membership_id"])
        self.settle()

    def fault(self, name, kind):
        self.has_had_a_fault = True
        faults.inflict(self.lab, name, kind)

    def restart(self, name):
        """Heals it, and waits for nothing."""
        faults.heal(self.lab, name)

    def heal(self, name):
        faults.heal(self.lab, name)
        self.lab.wait_for_server(name if name.startswith("server") else "server")
        self.lab.wait_until_in_sync(*([name] if name.startswith("host") else []))

    def links(self, name):
        return {link["ifname"]: link for link in json.loads(self.out(name, "ip", "-json", "-details", "link"))}

    def namespaces(self, host):
        return [name for name in self.out(host, "ip", "netns", "list").split() if name.startswith("q")]

    def pids(self, host, program):
        running = psutil.Process(self.lab.machine(host).pid).children()
        return sorted(each.pid for each in running if _name_while_alive(each) == program)

    @contextmanager
    def traffic(self, name, *arguments):
        """Runs one of traffic.py's programs around the block. Yields a dictionary that afterwards holds its result."""
        command, result = self.lab.command(name, *_TRAFFIC, *map(str, arguments)), {}
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as program:
            assert program.stdout.readline() == "ready\n"
            yield result
            result.update(json.loads(program.communicate()[0]))

    def owners(self, name, source, address):
        """How many machines answer ARP for an address: each count that was seen, over several questions."""
        return json.loads(self.out(name, *_TRAFFIC, "arp", source, address))

    @contextmanager
    def pinging(self, name, address, interval=0.01):
        """A steady ping around the block. Yields a list that afterwards holds the numbers of those lost."""
        lost = []
        with (
            tempfile.NamedTemporaryFile("r") as log,
            open(log.name, "w") as output,  # noqa: PTH123
            self.background(name, "ping", "-n", f"-i{interval}", "-w600", address, output=output) as ping,
        ):

            def answered():
                log.seek(0)
                return set(reply_numbers(log.read()))

            wait_for(answered, "the first reply")
            yield lost
            so_far = max(answered())
            wait_for(lambda: max(answered()) > so_far + 10, "replies after the event")
            ping.send_signal(signal.SIGINT)
            numbers = answered()
            lost.extend(sorted(set(range(1, max(numbers))) - numbers))


def _name_while_alive(process):
    with suppress(psutil.NoSuchProcess):
        return None if process.status() == psutil.STATUS_ZOMBIE else process.name()


def reply_numbers(output):
    """Which requests ping saw answered. Its own numbers have 16 bits, and a flood laps them within a second."""
    number = 0
    for printed in re.findall(r"bytes from .* icmp_seq=(\d+) ", output):
        number += (int(printed) - number + 2**15) % 2**16 - 2**15
        yield number


@contextmanager
def running_site(folder, **options):
    """The lab ends with the block, or with this process if that is killed."""
    lifeline, held = os.pipe()
    try:
        lab = Lab.up(folder, lifeline=lifeline, **options)
        try:
            yield Site(lab)
        finally:
            lab.down()
    finally:
        os.close(lifeline)
        os.close(held)
    check_logs(folder)


def check_logs(folder):
    """A failure shows only the tracebacks, each after its record, since a report that is cut short would lose them."""
    found = [f"{log.name}: {each}" for log in folder.glob("*.log") for each in _TRACEBACK.findall(log.read_text())]
    assert not found, "\n".join(found)


def forking_daemons():
    """Within this block, labs fork their servers and agents where they can. That spares most of a boot."""
    forks.prepare("server", "agent")
    spawn = machines.Machine.spawn

    def fork_or_spawn(machine, command, log, pass_fds=()):
        if command[1:3] == ["-P", "-m"] and _can_fork(machine, command[0], command[3]):
            forks.spawn(command[3:], machines.environment(), log, machine.pid, pass_fds)
        else:
            spawn(machine, command, log, pass_fds)

    return mock.patch.object(machines.Machine, "spawn", fork_or_spawn)


def _can_fork(machine, python, program):
    is_usual = (python, program, machines.SEARCH_PATH) == (sys.executable, "netmuster", SEARCH_PATH)
    return is_usual and forks.can_fork(program) and not machine.is_rootless
