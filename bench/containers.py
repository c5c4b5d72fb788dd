"""A container's network, from CNI's ADD to its first reply, beside the reference `bridge` plug-in."""

import json
import sys
from pathlib import Path

from bench.figures import Figure
from tests.lab.workloads.containers import Runtime, address_in, open_network
from tests.support.lab import running_site

RUNS, AT_ONCE = 30, 100
_PLUGINS = "/usr/lib/cni"
# Runs on the host. A reply is the refusal of a TCP connection, which needs no program at either end.
_TIMER = """
import ctypes, json, os, socket, subprocess, sys, time
from concurrent.futures import ThreadPoolExecutor
plugin, config, peer, prefix, count, workers = sys.argv[1:]
names = [f"{prefix}{n}" for n in range(int(count))]
subprocess.run(["ip", "-batch", "-"], input="".join(f"netns add {it}\\n" for it in names), text=True, check=True)

def add(name):
    time.sleep(0.3 * (workers == "1"))
    own = {"CNI_COMMAND": "ADD", "CNI_CONTAINERID": name, "CNI_NETNS": f"/run/netns/{name}", "CNI_IFNAME": "eth0"}
    with open("/proc/thread-self/ns/net") as home, open(own["CNI_NETNS"]) as inside:
        started = time.perf_counter()
        subprocess.run([plugin], input=config.encode(), env=os.environ | own, check=True, stdout=subprocess.DEVNULL)
        ctypes.CDLL(None).setns(inside.fileno(), 0)
        try:
            socket.create_connection((peer, 9), 30)
        except ConnectionRefusedError:
            return (time.perf_counter() - started) * 1000
        finally:
            ctypes.CDLL(None).setns(home.fileno(), 0)

print(json.dumps(list(ThreadPoolExecutor(int(workers)).map(add, names))))
"""


def cni(folder):
    with running_site(folder, hosts=2) as site:
        open_network(site, "10.0.0.0/16")
        runtime, ours = Runtime(site, "host1"), Path(sys.executable).with_name("netmuster-cni")
        near, far = (address_in(Runtime(site, host).start("peer")) for host in ("host1", "host2"))
        addresses = {"type": "host-local", "subnet": "10.9.0.0/16", "dataDir": "/run/addresses"}
        bridge = {"cniVersion": "1.0.0", "name": "reference", "type": "bridge", "isGateway": True, "ipam": addresses}

        def timed(prefix, plugin, config, peer, count=RUNS, workers=1):
            arguments = plugin, json.dumps(config), peer, prefix, count, workers
            printed = site.out("host1", "env", f"CNI_PATH={_PLUGINS}", sys.executable, "-c", _TIMER, *arguments)
            return json.loads(printed)

        yield Figure("CNI ADD to a reply from the same host", timed("a", ours, runtime.config, near), "ms", 150)
        yield Figure("CNI ADD to a reply from another host", timed("b", ours, runtime.config, far), "ms", 150)
        yield Figure(
            "The reference bridge plug-in, same host", timed("c", f"{_PLUGINS}/bridge", bridge, "10.9.0.1"), "ms"
        )
        yield Figure(f"{AT_ONCE} ADDs at once, each", timed("d", ours, runtime.config, far, AT_ONCE, AT_ONCE), "ms")
        many = timed("e", f"{_PLUGINS}/bridge", bridge, "10.9.0.1", AT_ONCE, AT_ONCE)
        yield Figure(f"{AT_ONCE} at once with the bridge plug-in, each", many, "ms")
