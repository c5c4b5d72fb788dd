"""The real Keystone, on SQLite and a loopback port. Run as a script by Tempest's Python, this is its web server."""

import os
import subprocess
import sys
from pathlib import Path
from wsgiref.simple_server import WSGIRequestHandler, make_server

BIN = Path(__file__).parents[2] / ".venv-tempest/bin"
ADMIN = {"username": "admin", "password": "secret", "project_name": "admin"}


class Keystone:
    def __init__(self, folder, port):
        self._folder, self._port, self._process = folder, port, None
        self.url = f"http://127.0.0.1:{port}"
        keys = "".join(f"[{name}]\nkey_repository = {folder}/keys\n" for name in ("fernet_tokens", "fernet_receipts"))
        (folder / "keystone.conf").write_text(
            f"[database]\nconnection = sqlite:///{folder}/keystone.db\n[identity]\npassword_hash_rounds = 4\n{keys}"
        )
        for step in (
            "db_sync",
            f"fernet_setup --keystone-user {os.getuid()} --keystone-group {os.getgid()}",
            "bootstrap --bootstrap-password secret --bootstrap-region-id RegionOne "
            f"--bootstrap-public-url {self.url}/v3",
        ):
            command = [BIN / "keystone-manage", "--config-file", folder / "keystone.conf", *step.split()]
            done = subprocess.run(command, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr

    def start(self):
        with (self._folder / "keystone.log").open("ab") as log:
            self._process = subprocess.Popen(
                [BIN / "python", "-P", __file__, str(self._port)],
                env=os.environ | {"OS_KEYSTONE_CONFIG_DIR": str(self._folder)},
                stdout=subprocess.PIPE,
                stderr=log,
            )
        assert self._process.stdout.readline() == b"ready\n", (self._folder / "keystone.log").read_text()
        return self

    def close(self):
        self._process.kill()
        self._process.communicate()


class _Quiet(WSGIRequestHandler):
    def log_message(self, *arguments):
        pass


if __name__ == "__main__":
    port = int(sys.argv.pop())
    from keystone.wsgi.api import application

    server = make_server("127.0.0.1", port, application, handler_class=_Quiet)
    print("ready", flush=True)
    server.serve_forever()
