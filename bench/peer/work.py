"""The work that each product is given. Each function yields a measure's name and its samples."""

import subprocess
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise

import psutil

from bench.figures import cpu_seconds, mebibytes, milliseconds
from netmuster.agent.linux.guest_devices import veth_commands
from netmuster.client.waiting import wait_for

WRITES, PINGS, ROUTERS = 31, 5, 50
WINDOW_SECONDS = 10
RUNS = {"control_plane": 1, "data_plane": 3}  # A run of the second gives only one sample of most of its measures.


def run(kind, plane, folder):
    """Each time on a new installation. Returns the samples by measure."""
    work, samples = {"control_plane": control_plane, "data_plane": data_plane}[plane], defaultdict(list)
    for n in range(RUNS[plane]):
        (own := folder / f"{plane}{n}").mkdir()
        with getattr(kind, plane)(own) as product:
            for key, values in work(product):
                samples[key] += values
    return samples


def control_plane(product):
    wire = product.wire
    with product.fleet(200, 5):
        yield from _writes(wire)
        yield "list_1000", _lists(product, 1000)
    with product.fleet(1000, 3) as beat:
        windows = [_beating(product, beat) for _ in range(3)]
        yield "heartbeat", [cpu * 1000 / beats for cpu, beats in windows]
        yield "keep_alive", [cpu / WINDOW_SECONDS for cpu, _ in windows]
    with product.fleet(1000, 5):
        yield "list_5000", _lists(product, 5000)
        yield "server_memory", [mebibytes(product.server_processes())]


def _lists(product, count):
    assert len(product.wire.list("agents")) == count
    return [milliseconds(partial(product.wire.fetch, "GET", "/v2.0/agents")) for _ in range(product.list_runs)]


def _beating(product, beat):
    processes = product.server_processes()
    before, beats = cpu_seconds(processes), beat(WINDOW_SECONDS)
    return cpu_seconds(processes) - before, beats


def _writes(wire):
    for noun, kind, path in (("network", "DHCP", "dhcp-networks"), ("router", "L3", "l3-routers")):
        yield f"create_{noun}", [milliseconds(partial(_create, wire, noun)) for _ in range(WRITES)]
        schedule = partial(wire.call, "POST", f"/agents/{_agent(wire, 'sim1', kind)}/{path}")
        made = wire.list(f"{noun}s")
        yield f"schedule_{noun}", [milliseconds(partial(schedule, {f"{noun}_id": each["id"]})) for each in made]


def _create(wire, noun, **values):
    return wire.create(noun, project_id=wire.project_id, **values)


def _agent(wire, host, kind):
    return wire.list("agents", f"host={host}&agent_type={kind}+agent")[0]["id"]


def data_plane(product):
    """Guests on host2 have their routers on host1, until its power is cut. Then host2 alone builds many."""
    wire, first_pings = product.wire, []
    subnets = [_subnet(wire, n) for n in range(PINGS + ROUTERS)]
    routers = [_create(wire, "router") for _ in subnets]
    pairs = list(zip(routers, subnets, strict=True))
    for router, subnet in pairs[:PINGS]:
        _plug_guest(product, subnet)
        wire.call("POST", f"/agents/{_agent(wire, 'host1', 'L3')}/l3-routers", {"router_id": router["id"]})
        time.sleep(3)  # So that neither product is still busy with the guest.
        with _pinging(product, subnet, 0.01) as lines:
            next(line for line in lines if "no answer" in line)
            started = time.time()
            _interface(wire, "add", router, subnet)
            first_pings.append((_first_reply(lines, started) - started) * 1000)
    yield "first_ping", first_pings

    with ExitStack() as stack:
        pings = [stack.enter_context(_pinging(product, subnet, 0.05)) for _, subnet in pairs[:PINGS]]
        for lines in pings:
            _first_reply(lines, time.time())
        time.sleep(2)
        product.power_off("host1")
        with ThreadPoolExecutor(PINGS) as readers:
            yield "failover", [max(readers.map(partial(_longest_silence, until=time.time()), pings))]

    for router, subnet in pairs[:PINGS]:
        _interface(wire, "remove", router, subnet)
        wire.call("DELETE", f"/routers/{router['id']}")
    time.sleep(10)
    yield "many_routers", [milliseconds(partial(_build, wire, pairs[PINGS:])) / 1000]
    yield "host_memory", [mebibytes(psutil.Process(product.machines["host2"].pid).children(True))]


def _subnet(wire, n):
    network_id = _create(wire, "network")["id"]
    return _create(wire, "subnet", network_id=network_id, cidr=f"10.{n}.0.0/24", ip_version=4, enable_dhcp=False)


def _interface(wire, verb, router, subnet):
    wire.call("PUT", f"/routers/{router['id']}/{verb}_router_interface", {"subnet_id": subnet["id"]})


def _build(wire, pairs):
    with ThreadPoolExecutor(4) as clients:
        list(clients.map(lambda pair: _interface(wire, "add", *pair), pairs))
    active, started = "device_owner=network:router_interface&status=ACTIVE&fields=id", time.monotonic()
    while len(wire.list("ports", active)) < len(pairs):
        waited = time.monotonic() - started
        assert waited < 900
        time.sleep(0.02 + waited / 50)  # Ever less often, so that asking takes little from a slow product.


def _plug_guest(product, subnet):
    wire, host, guest = product.wire, product.machines["host2"], subnet["id"]
    binding = {"device_owner": "compute:nova", "binding:host_id": "host2"}
    port = _create(wire, "port", network_id=subnet["network_id"], **binding)
    devices = veth_commands(port["id"], port["mac_address"], 1450, guest, "eth0")
    host.ip(f"netns add {guest}", *devices, f"link set dev tap{port['id'][:11]} up")
    address = port["fixed_ips"][0]["ip_address"]
    host.run("ip", "-netns", guest, "-batch", "-", input=f"address add {address}/24 dev eth0\nlink set dev eth0 up")
    host.run("ip", "netns", "exec", guest, "sh", "-c", "echo 100 > /proc/sys/net/ipv4/neigh/eth0/retrans_time_ms")
    wait_for(lambda: wire.list("ports", f"id={port['id']}&status=ACTIVE"), "the guest's port", 120, 0.2)
    product.finish_plugging("host2", port)


@contextmanager
def _pinging(product, subnet, interval):
    """The guest pings its gateway. Yields the lines that ping prints, and ping ends when they are no longer read."""
    ping = "ping", "-nDO", f"-i{interval}", f"-c{int(600 / interval)}", subnet["gateway_ip"]
    command = product.machines["host2"].command("ip", "netns", "exec", subnet["id"], *ping)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as pinging:
        yield pinging.stdout


def _first_reply(lines, since):
    return next(at for line in lines if "bytes from" in line and (at := _time(line)) > since)


def _longest_silence(lines, until):
    replies = [_first_reply(lines, 0)]
    while replies[-1] < until:
        replies.append(_first_reply(lines, 0))
    return max(later - earlier for earlier, later in pairwise(replies))


def _time(line):
    return float(line[1 : line.index("]")])
