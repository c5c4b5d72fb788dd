"""The real Placement, on SQLite and a loopback port. Run as a script, this is its web server."""

import os
import subprocess
import sys
import uuid
from wsgiref.simple_server import WSGIRequestHandler, make_server

import requests

from netmuster.client.waiting import wait_for
from netmuster.lab.processes import free_port


class Placement:
    def __init__(self, folder):
        self._folder, self._port, self._process = folder, free_port(), None
        self.url = f"http://127.0.0.1:{self._port}"
        (folder / "placement.conf").write_text(
            "[api]\nauth_strategy = noauth2\n"
            f"[placement_database]\nconnection = sqlite:///{folder}/placement.db\nsync_on_startup = true\n"
        )

    def start(self):
        with (self._folder / "placement.log").open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__, str(self._port)],
                env=os.environ | {"OS_PLACEMENT_CONFIG_DIR": str(self._folder)},
                stdout=log,
                stderr=log,
            )
        wait_for(self._answers, "Placement", 90, 0.1)
        return self

    def stop(self):
        self._process.kill()
        self._process.wait()

    def call(self, method, path, body=None):
        headers = {"X-Auth-Token": "admin", "OpenStack-API-Version": "placement 1.37"}
        reply = requests.request(method, self.url + path, json=body, headers=headers, timeout=30)
        assert reply.ok, reply.text
        return reply.json() if reply.content else None

    def providers(self, root):
        """Those of one host, by name."""
        found = self.call("GET", "/resource_providers")["resource_providers"]
        return {each["name"]: each for each in found if each["name"].partition(":")[0] == root}

    def part(self, provider, name):
        return self.call("GET", f"/resource_providers/{provider['uuid']}/{name}")[name]

    def allocate(self, resources):
        """By provider. Returns the id of the new consumer."""
        consumer, owner = str(uuid.uuid4()), {"consumer_generation": None, "project_id": "p", "user_id": "u"}
        allocations = {id: {"resources": amounts} for id, amounts in resources.items()}
        self.call("PUT", f"/allocations/{consumer}", owner | {"allocations": allocations})
        return consumer

    def _answers(self):
        assert self._process.poll() is None, (self._folder / "placement.log").read_text()
        try:
            return self.call("GET", "/")
        except requests.ConnectionError:
            return None


class _Quiet(WSGIRequestHandler):
    def log_message(self, *arguments):
        pass


if __name__ == "__main__":
    port = int(sys.argv.pop())
    from placement.wsgi.api import application

    make_server("127.0.0.1", port, application, handler_class=_Quiet).serve_forever()
