"""A pool in the lab, with two web servers as its members and a guest as its client."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from netmuster.client.waiting import wait_for

WEB = sys.executable, "-P", Path(__file__).with_name("web.py")


class Farm(ExitStack):
    def __init__(self, site, hosts=("host1", "host2", "host2")):
        super().__init__()
        self.site, self.api = site, site.api
        self.network = site.network()
        self.addresses = {
            name: site.guest(name, host, self.network) for name, host in zip(("a", "b", "client"), hosts, strict=True)
        }
        self.servers = {}

    def serve(self, name, *certificate, output=subprocess.DEVNULL):
        self.servers[name] = self.enter_context(
            self.site.background(name, *WEB, "serve", name, *certificate, output=output)
        )
        wait_for(lambda: ":80 " in self.site.out(name, "ss", "-Hltn"), f"{name} to listen")

    def stop(self, name):
        self.servers.pop(name).kill()
        wait_for(lambda: ":80 " not in self.site.out(name, "ss", "-Hltn"), f"{name} to stop")

    def balance(self, protocol="HTTP", method="ROUND_ROBIN", **vip):
        where = {"subnet_id": self.network["subnet"]["id"], "protocol": protocol}
        self.pool = self.api.create("lb/pools", lb_method=method, name="web\n  bind :81", **where)
        in_pool = {"pool_id": self.pool["id"], "protocol_port": 80}
        self.members = {name: self.api.create("lb/members", address=self.addresses[name], **in_pool) for name in "ab"}
        self.vip = self.api.create("lb/vips", **where | in_pool | vip)
        self.site.settle()
        pool = self.api.show("lb/pools", self.pool["id"])
        assert pool["status"] == "ACTIVE", pool["status_description"]

    def change(self, collection, resource, **changes):
        self.api.update(f"lb/{collection}", resource["id"], **changes)
        self.site.settle()

    def watch(self, type, **more):
        monitor = self.api.create("lb/health_monitors", type=type, delay=1, timeout=1, max_retries=1, **more)
        self.api.call("POST", f"/lb/pools/{self.pool['id']}/health_monitors", {"health_monitor": {"id": monitor["id"]}})
        self.site.settle()
        return monitor

    def ask(self, *cookie, path="/", count=4, client="client"):
        """Each answer's member, and the cookie that it set, if any."""
        lines = self.site.out(client, *WEB, "ask", self.vip["address"], path, count, *cookie).splitlines()
        return [line.split() for line in lines]

    def answers(self, *cookie, **options):
        return "".join(sorted(name for name, *_ in self.ask(*cookie, **options)))

    def await_status(self, name, status):
        wait_for(lambda: self.api.show("lb/members", self.members[name]["id"])["status"] == status, f"{name} {status}")

    @property
    def host(self):
        return self.api.call("GET", f"/lb/pools/{self.pool['id']}/loadbalancer-agent")["agent"]["host"]

    @property
    def stats(self):
        return self.api.call("GET", f"/lb/pools/{self.pool['id']}/stats")["stats"]
