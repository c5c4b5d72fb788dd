"""Octavia's load balancers, in the lab."""

import json
import subprocess
import sys
import time

from bench.figures import Figure
from bench.wire import Wire
from tests.support.balancers import HEALTH, Shop, listener
from tests.support.http import LBAAS
from tests.support.lab import running_site

ROUNDS = 30
# For each address that it reads, it calls until both members have answered, and prints when the first did.
_CLIENT = """
import http.client, json, sys, time
while vip := sys.stdin.readline().strip():
    first, names, deadline = None, set(), time.monotonic() + 20
    while len(names) < 2 and time.monotonic() < deadline:
        connection = http.client.HTTPConnection(vip, timeout=0.01)
        try:
            connection.connect()
            connection.sock.settimeout(5)
            connection.request("GET", "/")
            if (response := connection.getresponse()).status == 200:
                first = first or time.monotonic()
                names.add(json.load(response)["name"])
        except OSError:
            time.sleep(0.003)
        connection.close()
    print(len(names) == 2 and first, flush=True)
"""


def nested_create(folder):
    """The client starts when the reply has come, as it learns the VIP from that."""
    with running_site(folder, hosts=3) as site, Shop(site) as shop:
        wire, replies, served = Wire.logged_in(site.lab.clouds_file), [], []
        body = {
            "vip_subnet_id": shop.front["subnet"]["id"],
            "listeners": [listener(80, shop.both(healthmonitor=HEALTH))],
        }
        command = site.lab.command("client", sys.executable, "-c", _CLIENT)
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as client:
            for _ in range(ROUNDS):
                site.await_calm()
                started = time.monotonic()
                _, reply = wire.fetch("POST", f"/{LBAAS}/loadbalancers", {"loadbalancer": body})
                replies.append((time.monotonic() - started) * 1000)
                print(json.loads(reply)["loadbalancer"]["vip_address"], file=client.stdin)
                served.append((float(client.stdout.readline()) - started) * 1000)
        yield Figure("Load balancer made in one request, until the reply", replies, "ms")
        yield Figure("Load balancer made in one request, until a member answers through it", served, "ms", 300)
