"""The commands that run Debian's PostgreSQL out of a folder, for a lab with several servers."""

import subprocess
from pathlib import Path

from netmuster.agent.linux.programs import locate
from netmuster.model.errors import NetmusterError

USER = "netmuster"


def create_cluster(folder: Path) -> None:
    """It asks for no password, so it must listen only where the lab or a test alone can reach it."""
    options = f"--username={USER}", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"
    done = subprocess.run(_command("initdb", *options, str(folder)), capture_output=True, text=True)
    if done.returncode:
        raise NetmusterError(f"Cannot set PostgreSQL up: {done.stderr.strip()}")
    (folder / "pg_hba.conf").write_text("host all all all trust\n")


def server_command(folder: Path, address: str, port: int, *settings: str) -> list[str]:
    (folder / "postmaster.pid").unlink(missing_ok=True)  # After a power cut its process id may be another's.
    given = f"listen_addresses={address}", f"port={port}", "unix_socket_directories=", "dynamic_shared_memory_type=mmap"
    return _command("postgres", "-D", str(folder), *(f"--{each}" for each in (*given, *settings)))


def _command(program: str, *arguments: str) -> list[str]:
    found = max(Path("/usr/lib/postgresql").glob(f"*/bin/{program}"), default=None)
    if found is None:
        raise NetmusterError("Cannot find PostgreSQL. On Debian: apt-get install postgresql")
    # It refuses to run as root, so it gets a user namespace in which it is not.
    return [locate("unshare"), "--user", "--map-user=1", "--map-group=1", "--ipc", str(found), *arguments]
