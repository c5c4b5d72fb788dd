"""The machine that the agent runs on. Making this object touches nothing."""

import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from netmuster.agent.linux import conntrack, daemons, netns, programs
from netmuster.agent.linux.bridges import Bridges
from netmuster.agent.linux.devices import Device, Devices
from netmuster.agent.linux.interlock import Interlock
from netmuster.agent.linux.namespace import LinuxNamespace
from netmuster.agent.linux.nft import Tables
from netmuster.agent.linux.sentry import Sentry
from netmuster.agent.linux.shared_daemon import LinuxSharedDaemon
from netmuster.extensions.agent.machine import Bridge, Flow
from netmuster.extensions.agent.nft import NftTable
from netmuster.model.errors import NetmusterError
from netmuster.model.files import replace_whole
from netmuster.model.settings import Settings
from netmuster.model.wanted import Network

RUN_DIR = Path("/run/netmuster")  # Like namespaces and processes, it does not outlive a reboot.
FOLDERS = RUN_DIR / "namespaces"
DAEMONS = RUN_DIR / "daemons"
_CAPABILITIES = {"CAP_NET_ADMIN": 12, "CAP_NET_RAW": 13, "CAP_SYS_ADMIN": 21}


def require_privileges() -> None:
    status = dict(line.split(":\t", 1) for line in Path("/proc/self/status").read_text().splitlines() if ":\t" in line)
    if missing := [name for name, bit in _CAPABILITIES.items() if not int(status["CapEff"], 16) >> bit & 1]:
        raise NetmusterError(f"Changing this machine's network needs {' and '.join(missing)}. Run this as root.")


class LinuxMachine:
    def __init__(self, settings: Settings, state_dir: Path | None = None, has_just_booted: bool = False) -> None:
        self.state_dir = state_dir  # For what must outlive a reboot.
        self.has_just_booted = has_just_booted  # No agent has run since.
        self.devices = Devices()
        self.tables = Tables(is_shared=True)
        self.sentry = Sentry(self, self.tables)
        self.bridges = Bridges(settings.linux_bridge, self.devices)
        self.interlock = Interlock()
        self.wake: Callable[[], None] = lambda: None  # Has the agent look again at once. From any thread.
        self._namespaces: dict[str, LinuxNamespace] = {}

    @property
    def is_rootless(self) -> bool:
        return Path("/proc/self/setgroups").read_text().strip() == "deny"

    def namespace(self, name: str) -> LinuxNamespace:
        if name not in self._namespaces:
            new = LinuxNamespace(name, FOLDERS / name, self.devices, self.bridges, self.interlock)
            self._namespaces.setdefault(name, new)  # Another thread may have been quicker.
        return self._namespaces[name]

    def namespaces(self, prefix: str) -> set[str]:
        return {folder.name.removeprefix(prefix) for folder in FOLDERS.glob(f"{prefix}*")}

    def run(self, *command: str, input: str | None = None) -> str:
        return programs.run(*command, input=input)

    def keep_table(self, name: str, body: NftTable | str | None) -> None:
        if body is None:
            self.sentry.keep_stopgap(name, None)
        self.tables.keep(name, body)

    def kept_tables(self) -> dict[tuple[str, str], NftTable | str]:
        """By namespace, which is "" for the host's own, and name. From any thread."""
        places = {"": dict(self.tables.kept)} | {name: it.tables for name, it in dict(self._namespaces).items()}
        return {(place, name): table for place, tables in places.items() for name, table in tables.items()}

    def keep_stopgap(self, table: str, body: str | None) -> None:
        self.sentry.keep_stopgap(table, body)

    def forget_connections(self, zone: int, is_stale: Callable[[Flow], bool]) -> None:
        conntrack.forget(is_stale, zone)

    def bridge_of(self, network: Network) -> Bridge:
        return Bridge(self.bridges.name(network), self.bridges.borrowed(network) is not None)

    @property
    def guest_devices(self) -> Mapping[str, Device]:
        return self.devices.by_port

    def shared_daemon(self, name: str, module: str) -> LinuxSharedDaemon:
        return LinuxSharedDaemon(DAEMONS / name, module, lambda: self.is_rootless)

    def remember(self, name: str, content: bytes | None) -> None:
        if content is None:
            _note(name).unlink(missing_ok=True)
        else:
            replace_whole(_note(name), content)

    def recall(self, name: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return _note(name).read_bytes()
        return None

    def destroy(self, names: Iterable[str]) -> None:
        names = set(names)
        # Left to the kernel, these would go some time after their namespace, and go on answering until then.
        self.devices.delete([device.name for device in self._host_sides(names)])
        for name in names:
            daemons.stop_all(FOLDERS / name)
        programs.batch("ip", [f"netns del {name}" for name in names if (netns.NAMESPACES / name).exists()])
        for name in names:
            if namespace := self._namespaces.pop(name, None):
                namespace.close()
            shutil.rmtree(FOLDERS / name)

    def _host_sides(self, names: set[str]) -> list[Device]:
        return [device for device in self.devices.others.values() if device.is_ours and device.alias in names]


def _note(name: str) -> Path:
    return RUN_DIR / f"{name}.note"
