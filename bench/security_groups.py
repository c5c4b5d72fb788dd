"""What security groups cost a packet, a change and the server."""

import json
import select
import socket
import statistics
import threading
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path

from bench.figures import Figure
from bench.scale.estate import HOST, Estate
from bench.wire import Wire
from netmuster.agent.linux.guest_devices import veth_commands
from netmuster.agent.ports import port_security
from netmuster.client.waiting import wait_for
from netmuster.services.security_groups.agent import judging, tracking
from tests.support.lab import running_site
from tests.support.packets import UDP, Packet
from tests.support.sockets import received, socket_in
from tests.support.tenants import Tenant, tcp, udp

FRAMES, HOSTS, JOINS = 10_000, 500, 20


def group_throughput(folder):
    """No setting takes groups away and leaves port security, so the agents are ended and their tables deleted."""
    with running_site(folder, hosts=2) as site:
        tenant = Tenant(site)
        network, clients = tenant.network(), tenant.group()
        servers = tenant.group(tcp(22), tcp(5201, remote_group_id=clients))
        tenant.guest("client", "host1", network, [clients])
        ends = {"on one bridge": ("near", "host1"), "across a tunnel": ("far", "host2")}
        addresses = {way: tenant.guest(name, host, network, [servers]) for way, (name, host) in ends.items()}
        site.settle()
        for host in site.lab.layout.hosts:
            site.fault(host, "kill")
        rulesets = {host: site.out(host, "nft", "list", "ruleset") for host in site.lab.layout.hosts}

        def rate(address, without):
            for host, ruleset in rulesets.items():
                deletions = "".join(f"table {name}\ndelete table {name}\n" for name in without)
                site.run(host, "nft", "-f", "-", input=f"flush ruleset\n{ruleset}\n{deletions}")
            run = site.out("client", "iperf3", "--json", "--time=1", "--affinity=0,1", "--client", address)
            return json.loads(run)["end"]["sum_received"]["bits_per_second"]

        groups = judging.TABLE, *tracking.TABLES
        with site.background("near", "iperf3", "-s"), site.background("far", "iperf3", "-s"):
            for way, address in addresses.items():
                rounds = [[rate(address, it) for it in ((), groups, (*groups, port_security.TABLE))] for _ in range(21)]
                title = f"TCP throughput with groups, over without, {way}"
                yield Figure(title, [it[0] / it[1] for it in rounds], "", 0.75, is_floor=True)
                yield Figure("... over that with no port security either", [it[0] / it[2] for it in rounds], "")


def group_packet_cost(folder):
    """Each port has a group of its own. The sender's thread does all of a frame's work, so its CPU time is the cost."""
    with ExitStack() as stack:
        sites = {count: stack.enter_context(running_site(folder / str(count), hosts=1)) for count in (10, 1000)}
        senders = {count: stack.enter_context(_sender(site, count)) for count, site in sites.items()}
        rounds = [{count: send() for count, send in senders.items()} for _ in range(31)]
        for count in sites:
            yield Figure(f"CPU for a small packet, at {count:,} ports", [each[count] for each in rounds], "µs")
        yield Figure("... at 1,000, over 10", [each[1000] / each[10] for each in rounds], "", 1.1)
        for count, site in sites.items():
            yield Figure(f"A rule added, until a packet passes, at {count:,} ports", _rule_times(site), "ms", 100)
            openings, silences = zip(*(_flush(site) for _ in range(9)), strict=True)
            yield Figure("... after `nft flush ruleset`, forbidden packets pass for", openings, "ms")
            yield Figure("... and then allowed ones do not for", silences, "ms")


@contextmanager
def _sender(site, count):
    tenant, wire = Tenant(site), Wire.logged_in(site.lab.clouds_file)
    network = tenant.network("10.0.0.0/16")
    clients = tenant.group()
    tenant.guest("client", "host1", network, [clients], "10.0.0.11")
    tenant.guest("server", "host1", network, [tenant.group(udp(9, remote_group_id=clients))], "10.0.0.12")
    groups = wire.call("POST", "/security-groups", {"security_groups": [{}] * (count - 2)})["security_groups"]
    rules = [tcp(22, direction="ingress", security_group_id=it["id"], remote_group_id=clients) for it in groups]
    wire.call("POST", "/security-group-rules", {"security_group_rules": rules})
    ports = [{"network_id": network["id"], HOST: "host1", "security_groups": [it["id"]]} for it in groups]
    commands = ["netns add guests"]
    for n, port in enumerate(wire.call("POST", "/ports", {"ports": ports})["ports"]):
        commands += veth_commands(port["id"], port["mac_address"], 1450, "guests", f"eth{n}")
    site.lab.machine("host1").ip(*commands)
    wait_for(lambda: len(wire.list("ports", "status=ACTIVE&fields=id")) == count, "the ports", 300, 1)
    macs = (tenant.ports[name]["mac_address"] for name in ("client", "server"))
    frame = Packet("10.0.0.11", "10.0.0.12", UDP, 9, 9).frame(*macs, bytes(18))

    def send():
        before = _datagrams(site), time.thread_time()
        for _ in range(FRAMES):
            out.send(frame)
        spent = time.thread_time() - before[1]
        assert _datagrams(site) - before[0] >= FRAMES
        return spent / FRAMES * 1e6

    with socket_in(site, "client", socket.AF_PACKET, socket.SOCK_RAW) as out, _datagram_socket(site, "server", 9):
        out.bind(("eth0", 0))
        yield send


def _datagrams(site):
    return int(site.out("server", "cat", "/sys/class/net/eth0/statistics/rx_packets"))


def _datagram_socket(site, name, port=0):
    opened = socket_in(site, name, type=socket.SOCK_DGRAM)
    opened.bind(("", port))
    return opened


@contextmanager
def _knocking(site, port):
    """Every millisecond. Yields the socket that the datagrams are for."""
    with _datagram_socket(site, "client") as out, _datagram_socket(site, "server", port) as into:
        done = threading.Event()

        def knock():
            while not done.wait(0.001):
                out.sendto(b"?", ("10.0.0.12", port))

        (thread := threading.Thread(target=knock)).start()
        try:
            yield into
        finally:
            done.set()
            thread.join()


def _rule_times(site):
    wire, times = Wire.logged_in(site.lab.clouds_file), []
    (group_id,) = site.api.find("ports", "server")["security_groups"]
    for port in range(1000, 1015):
        site.settle()
        with _knocking(site, port) as into:
            assert not received(into, 0.2)
            rule, started = udp(port, direction="ingress", security_group_id=group_id), time.perf_counter()
            wire.call("POST", "/security-group-rules", {"security_group_rule": rule})
            assert received(into, 10)
            times.append((time.perf_counter() - started) * 1000)
    return times


def _flush(site):
    site.settle()
    with _knocking(site, 1000) as allowed, _knocking(site, 2000) as forbidden:
        arrivals = {allowed: [], forbidden: []}
        with site.background("host1", "sh", "-c", "sleep 0.2; nft flush ruleset; sleep 60"):
            while len(arrivals[allowed]) < 2000:
                for each in select.select(list(arrivals), [], [], 30)[0]:
                    each.recv(1)
                    arrivals[each].append(time.perf_counter() * 1000)
    leaked = arrivals[forbidden] or [0]
    return leaked[-1] - leaked[0], max(b - a for a, b in pairwise(arrivals[allowed]))


def group_fan_out(folder):
    """Each host has a port in a group whose rule names a remote group. The port that joins that one is on no host."""
    costs = {}
    for members in (50, 5000):
        with running_site(folder / str(members), hosts=0) as site:
            estate = Estate(site, HOSTS)
            remote, network = _populate(estate, members)
            join = partial(estate.wire.create, "port", network_id=network["id"], security_groups=[remote])
            estate.pin_server()
            with estate.simulating(f"--hosts={HOSTS}", "--roles=l2") as simulator:
                estate.await_calm()
                joins = [(_when_idle(estate), join()["id"]) for _ in range(JOINS)]
                costs[members] = [_server_cpu(estate, simulator, join) for _ in range(JOINS)]
            updates = [(at, host, " ".join(ids)) for at, host, kind, ids in estate.updates() if kind == "Delta"]
        reaches = [{host: at - began for at, host, ids in updates if id in ids} for began, id in joins]
        assert {len(each) for each in reaches} == {HOSTS}
        title = f"A port joins {members:,}, until the last of {HOSTS} hosts has it"
        yield Figure(title, [max(each.values()) * 1000 for each in reaches], "ms", 200)
        yield Figure("... the server's CPU, until it has told them all", costs[members], "ms")
    yield Figure("... at 5,000, over 50", [statistics.median(costs[5000]) / statistics.median(costs[50])], "")


def _populate(estate, members):
    tenant, wire = Tenant(estate.site), estate.wire
    remote = tenant.group()
    users, network = tenant.group(tcp(22, remote_group_id=remote)), tenant.network("10.0.0.0/16")
    for _ in range(members // 50):
        wire.call("POST", "/ports", {"ports": [{"network_id": network["id"], "security_groups": [remote]}] * 50})
    own = wire.call("POST", "/networks", {"networks": [{}] * HOSTS})["networks"]
    ports = [
        {"network_id": it["id"], HOST: host, "security_groups": [users]}
        for it, host in zip(own, estate.hosts, strict=True)
    ]
    wire.call("POST", "/ports", {"ports": ports})
    return remote, tenant.network()  # An empty one, so that finding an address costs the same at either size.


def _when_idle(estate):
    time.sleep(0.5)
    wait_for(lambda: not estate.wire.list("hosts", "in_sync=false&fields=id"), "the hosts", 120, 0.5)
    return time.time()


def _server_cpu(estate, simulator, action):
    """The hosts are paused, or their beats and answers would count, which cost more the more they are spread out."""

    def spent():
        threads = Path(f"/proc/{estate.server.pid}/task").glob("*/schedstat")
        return sum(int(each.read_text().split()[0]) for each in threads) / 1e6

    _when_idle(estate)
    simulator.suspend()
    try:
        time.sleep(0.1)
        before = spent()
        action()
        time.sleep(0.3)
        return spent() - before
    finally:
        for each in (simulator, simulator.parent()):  # nsenter stops when its child does.
            each.resume()
