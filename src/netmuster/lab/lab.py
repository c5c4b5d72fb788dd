"""The lab: a server, hosts and an outside machine in namespaces. The CLI, the tests and the benchmarks all use this."""

import fcntl
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import yaml

from netmuster.agent.linux import programs
from netmuster.client.api import Client, Json, Refusal, Unreachable
from netmuster.client.waiting import TimedOut, wait_for
from netmuster.lab import postgres, processes, wiring
from netmuster.lab.layout import DATABASE, OUTSIDE, PUBLIC, SERVER, SERVER_PORT, Layout, underlay_address
from netmuster.lab.machines import Machine, environment
from netmuster.model.errors import NetmusterError
from netmuster.model.files import write_private
from netmuster.model.settings_file import load_settings

_INNER_CLOUDS = "clouds-inside.yaml"
# Only that command sees the mount, since `ip netns exec` gives it mounts of its own.
_WITH_RESOLVERS = 'mount --no-mtab --bind "$0" /etc/resolv.conf 2>/dev/null; exec "$@"'


class Lab:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout

    @classmethod
    def open(cls, folder: Path) -> Self:
        layout = Layout.load(folder)
        if not layout.switch.is_on:
            raise NetmusterError(
                f"The lab in {folder} is not running. Start it with `netmuster lab up --dir {folder}`."
            )
        return cls(layout)

    @classmethod
    def up(
        cls,
        folder: Path,
        hosts: int = 3,
        zones: int | None = None,
        admit: bool = True,
        config_files: Sequence[Path] = (),
        host_config: Sequence[tuple[str, Path]] = (),
        lifeline: int | None = None,
        servers: int = 1,
        python: str = sys.executable,
    ) -> Self:
        """Returns when every host is linked and in sync. See `Machine.start_switch` for `lifeline`."""
        programs.require(["unshare", "nsenter", "setsid", "ip", "nft", "busybox"])
        folder, names = folder.resolve(), [f"host{n}" for n in range(1, hosts + 1)]
        ports = {f"{SERVER}{n if n > 1 else ''}": port for n, port in enumerate(processes.free_ports(servers), start=1)}
        if unknown := sorted({name for name, _ in host_config} - {*names, *ports}):
            raise NetmusterError(f"--host-config names {unknown[0]}, but the hosts are host1 to host{hosts}.")
        given = {name: [*config_files, *(path for on, path in host_config if on == name)] for name in (*ports, *names)}
        with tempfile.TemporaryDirectory() as scratch:  # A mistake must not cost the folder's earlier lab.
            for name, paths in given.items():
                load_settings(list(map(Path, _settings_files(Path(scratch), name, zones, servers, paths))))
        _clear(folder)
        files = {name: _settings_files(folder, name, zones, servers, paths) for name, paths in given.items()}

        lab = cls(Layout(str(folder), python, ports, Machine.start_switch(lifeline), files))
        try:
            lab.layout.save()
            lab._start(admit)
        except BaseException:
            lab.down()
            raise
        return lab

    def down(self) -> None:
        """The folder stays, with its logs."""
        self.layout.switch.power_off()

    @contextmanager
    def changing(self) -> Iterator[Layout]:
        """Several commands may work on one lab at once, so they take turns at its layout."""
        with self.layout.path("lab.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.layout = Layout.load(self.layout.path())
            try:
                yield self.layout
            finally:
                self.layout.save()

    @property
    def clouds_file(self) -> Path:
        return self.layout.path("clouds.yaml")

    @cached_property
    def api(self) -> Client:
        return Client.from_file(self.layout.path(SERVER, "clouds.yaml"))

    def machine(self, name: str) -> Machine:
        """For a guest, its host."""
        layout = self.layout
        host = layout.guests.get(name, name)
        if host not in layout.machines:
            raise NetmusterError(f"The lab has no {name}. It has {', '.join([*layout.machines, *layout.guests])}.")
        if not layout.machines[host].is_on:
            raise NetmusterError(f"{host} is powered off. `netmuster lab heal` starts it again.")
        return layout.machines[host]

    def command(self, name: str, *command: str) -> list[str]:
        """The command line that runs `command` on a machine or in a guest, to be run with `environment`."""
        guest = "ip", "netns", "exec", guest_namespace(name), "sh", "-c", _WITH_RESOLVERS, guest_file(name, "resolv")
        return self.machine(name).command(*(guest if name in self.layout.guests else ()), *command)

    @property
    def environment(self) -> Mapping[str, str]:
        """Inside the lab, API commands find the server by its own address, and this Python's programs come first."""
        base = environment()
        return base | {
            "PATH": os.pathsep.join([str(Path(self.layout.python).parent), base["PATH"]]),
            "OS_CLIENT_CONFIG_FILE": str(self.layout.path(_INNER_CLOUDS)),
            "OS_CLOUD": base.get("OS_CLOUD", "netmuster"),
        }

    def wait_until_in_sync(self, *names: str, timeout: float = 60) -> None:
        """Until these hosts, or all, have applied everything that was asked of them before this call."""
        names = names or tuple(self.layout.hosts)
        addresses = {underlay_address(name) for name in names}

        def are_in_sync() -> bool:
            self._check_running(names)
            return addresses <= {
                address for host in self.api.list("hosts") if host["in_sync"] for address in _addresses(host)
            }

        wait_for(are_in_sync, f"{', '.join(names)} to be in sync", timeout)

    def api_of(self, server: str) -> Client:
        return Client.from_file(self.layout.path(SERVER, "clouds.yaml"), url=self._url(server))

    def _url(self, server: str) -> str:
        return f"http://127.0.0.1:{self.layout.api_ports[server]}"

    def wait_for_server(self, name: str = SERVER) -> None:
        def is_serving() -> bool:
            self._check_running([name])
            with suppress(FileNotFoundError, Unreachable, Refusal):
                return bool(self.api_of(name).list("extensions"))
            return False

        wait_for(is_serving, "the lab's server", 60)

    def power_on(self, name: str) -> None:
        self.layout.machines[name] = machine = self.layout.switch.start_machine(name)
        wiring.cable(self.layout.switch, name, machine)
        self.layout.save()

    def _start(self, admit: bool) -> None:
        layout = self.layout
        wiring.build_switch(layout.switch)
        if len(layout.api_ports) > 1:
            self.power_on(DATABASE)
            processes.start_database(layout)
        self.power_on(SERVER)
        processes.start_server(layout, SERVER)
        for name in (OUTSIDE, *layout.hosts):
            self.power_on(name)
        self.wait_for_server()
        for name in list(layout.api_ports)[1:]:  # After the first, whose folder is to get the credentials.
            self.power_on(name)
            processes.start_server(layout, name)
            self.wait_for_server(name)
        self._write_clouds_files()
        token = self.api.create("join_tokens", admit=admit, uses=len(layout.hosts) or 1)["token"]
        write_private(layout.path("token"), token.encode())
        for name in layout.hosts:
            processes.start_agent(layout, name)
        self.wait_until_in_sync(timeout=60 + 2 * len(layout.hosts))

    def _write_clouds_files(self) -> None:
        document = yaml.safe_load(self.layout.path(SERVER, "clouds.yaml").read_bytes())
        clouds, others = document["clouds"], {f"netmuster-{name}": name for name in list(self.layout.api_ports)[1:]}
        for cloud, server in others.items():
            clouds[cloud] = clouds["netmuster"] | {
                "auth": clouds["netmuster"]["auth"] | {"auth_url": f"{self._url(server)}/v3"}
            }
        write_private(self.clouds_file, yaml.safe_dump(document, sort_keys=False).encode())
        for name, cloud in clouds.items():
            cloud["auth"]["auth_url"] = f"https://{underlay_address(others.get(name, SERVER))}:{SERVER_PORT}/v3"
            cloud["cacert"] = str(self.layout.path(SERVER, "ca.pem"))
        write_private(self.layout.path(_INNER_CLOUDS), yaml.safe_dump(document).encode())

    def _check_running(self, names: Sequence[str]) -> None:
        for name in names:
            try:
                # One that was just started takes a moment to become the child of its machine's process 1.
                wait_for(partial(processes.process_of, self.layout, name), name, timeout=1)
            except TimedOut:
                raise NetmusterError(
                    f"netmuster on {name} is not running: {processes.last_words(self.layout, name)}"
                ) from None


def guest_namespace(name: str) -> str:
    return f"guest-{name}"


def guest_file(name: str, kind: str) -> str:
    """On the guest's host."""
    return f"/run/{guest_namespace(name)}.{kind}"


def _addresses(host: Json) -> list[str]:
    return [address for interface in host["interfaces"] for address in interface["ip_addresses"]]


def _clear(folder: Path) -> None:
    """A new lab starts empty. Only what an earlier lab made is removed."""
    if folder.is_relative_to("/run"):
        raise NetmusterError("The lab's folder cannot be under /run, since each lab machine has its own.")
    folder.mkdir(parents=True, exist_ok=True)
    if (folder / "lab.json").exists():
        earlier = Layout.load(folder)
        if earlier.switch.is_on:
            raise NetmusterError(
                f"A lab is already running in {folder}. Stop it with `netmuster lab down --dir {folder}`."
            )
        for name in (*earlier.config_files, DATABASE):
            shutil.rmtree(folder / name, ignore_errors=True)
            (folder / f"{name}.log").unlink(missing_ok=True)
    elif (folder / SERVER).exists() or (folder / "clouds.yaml").exists():
        raise NetmusterError(f"{folder} holds files that the lab would overwrite. Choose another folder.")


def _settings_files(folder: Path, name: str, zones: int | None, servers: int, given: Sequence[Path]) -> list[str]:
    """The lab's own settings come first, so that the user's can override them."""
    # The server gets the mapping too, since a file that is meant for all machines may rely on it.
    own, text = folder / f"{name}.lab.conf", f"[linux_bridge]\nphysical_interface_mappings = {PUBLIC}:eth1\n"
    if name.startswith(SERVER):  # The underlay is the lab's own namespaces, where nobody listens.
        text += "[MIDONET]\ntunnel_encryption = none\n"
    if name.startswith(SERVER) and servers > 1:
        text += f"[database]\nconnection = postgresql://{postgres.USER}@{underlay_address(DATABASE)}/postgres\n"
    if not name.startswith(SERVER):
        zone = f"az{(int(name.removeprefix('host')) - 1) % zones + 1}" if zones else "nova"
        text += f"[DEFAULT]\nhost = {name}\n[agent]\navailability_zone = {zone}\n"
    own.write_text(text)
    return [str(path.resolve()) for path in (own, *given)]
