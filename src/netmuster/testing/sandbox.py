"""What stands in for a host's kernel: network namespaces that lead nowhere, each in a user namespace of its own."""

import subprocess
import threading
from collections.abc import Collection

from netmuster.agent.linux import nft_script, programs
from netmuster.agent.linux.machine import LinuxMachine
from netmuster.extensions import NetmusterError, NftTable, Settings


class Sandbox:
    """As much of a `Namespace` as an extension can reach. It costs nothing until a program runs in it."""

    incarnation = 1

    def __init__(self) -> None:
        self.devices: Collection[str] = ()  # They exist by the time that a program runs.
        self._made: set[str] = set()
        self._tables: dict[str, NftTable | str | None] = {}
        self._holder: subprocess.Popen[bytes] | None = None
        self._is_closed = False
        self._lock = threading.RLock()

    def run(self, *command: str, input: str | None = None) -> str:
        with self._lock:
            pid, wanted = self._pid(), set(self.devices)
            lines = [f"link del {name}" for name in self._made - wanted]
            lines += [f"link add {name} up type veth" for name in wanted - self._made]
            if lines:
                _run_in(pid, "ip", "-batch", "-", input="\n".join(lines))
            self._made = wanted
        return _run_in(pid, *command, input=input)

    def keep_table(self, name: str, body: NftTable | str | None) -> None:
        with self._lock:
            if body == (old := self._tables.get(name)):
                return
            if isinstance(old, NftTable) and isinstance(body, NftTable) and nft_script.can_become(old, body):
                script = nft_script.difference(name, old, body)
            else:
                script = nft_script.replacement(name, body)
            self.run("nft", "--file", "-", input="".join(script))
            self._tables[name] = body

    def close(self) -> None:
        with self._lock:
            if self._holder and not self._is_closed:
                self._holder.communicate()
            self._is_closed = True

    def _pid(self) -> int:
        if self._is_closed:
            raise NetmusterError("The namespace is gone.")
        if self._holder is None:
            # It ends when its input does, and so never outlives this process.
            command = [programs.locate("unshare"), "--map-root-user", "--net", "sh", "-c", "echo; exec cat"]
            holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
            assert holder.stdout
            if not holder.stdout.readline():
                raise NetmusterError(f"A fake host needs user namespaces. {holder.communicate()[1].decode().strip()}")
            self._holder = holder
        return self._holder.pid


class SandboxedMachine(LinuxMachine):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.own = Sandbox()
        self.sandboxes: dict[str, Sandbox] = {}

    def namespace(self, name: str) -> Sandbox:  # type: ignore[override]
        return self.sandboxes.setdefault(name, Sandbox())

    def run(self, *command: str, input: str | None = None) -> str:
        return self.own.run(*command, input=input)

    def keep_table(self, name: str, body: NftTable | str | None) -> None:
        self.own.keep_table(name, body)


def _run_in(pid: int, program: str, *arguments: str, input: str | None) -> str:
    entry = f"--target={pid}", "--user", "--net", "--preserve-credentials", programs.locate(program)
    try:
        return programs.run("nsenter", *entry, *arguments, input=input)
    except programs.ProgramFailed as error:
        raise programs.ProgramFailed(str(error).replace("nsenter", program, 1)) from None
