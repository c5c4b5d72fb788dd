"""What traffic from outside sees when a host fails or is drained."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

from bench.figures import Figure
from netmuster.client.waiting import wait_for
from netmuster.lab.guests import guest_namespace, plug_guest
from tests.support.encryption import ENCRYPTED
from tests.support.lab import running_site

ROUTERS = 50
BULKS = 8
PING_SECONDS = 0.01
QUIET_SECONDS, LOSSY_SECONDS = 120, 600


class Estate:
    """Routers on host1, each with a guest on host4 that has a floating IP."""

    def __init__(self, site, routers=ROUTERS):
        self.site, api, self.public = site, site.api, site.public_network()
        api.update("quotas", self.public["project_id"], router=-1, floatingip=-1)
        site.open_default_group(self.public["project_id"])
        self.cordon("host2", "host3", "host4")
        self.addresses, self.guests = [], [f"g{n}" for n in range(routers)]
        self.patience = 90 + routers  # Seconds, in which all of them are built or moved.
        for name in self.guests:
            self.network = site.network(enable_dhcp=False)
            router = api.create("routers", external_gateway_info={"network_id": self.public["id"]})
            api.call(
                "PUT", f"/routers/{router['id']}/add_router_interface", {"subnet_id": self.network["subnet"]["id"]}
            )
            port = api.create("ports", name=name, network_id=self.network["id"])
            plug_guest(site.lab, name, "host4", port, self.network["mtu"])
            setup = f"address add {port['fixed_ips'][0]['ip_address']}/24 dev eth0\nroute add default via 10.0.0.1"
            site.run("host4", "ip", "-netns", guest_namespace(name), "-batch", "-", input=setup)
            floating = api.create("floatingips", floating_network_id=self.public["id"], port_id=port["id"])
            self.addresses.append(floating["floating_ip_address"])
        self.uncordon("host2", "host3")
        self.await_reach()

    def await_reach(self):
        for address in self.addresses:
            self.site.await_reach("outside", address)

    def cordon(self, *hosts):
        for name in hosts:
            self.site.api.update("hosts", self.site.host(name)["id"], cordoned=True)

    def uncordon(self, *hosts):
        for name in hosts:
            self.site.api.update("hosts", self.site.host(name)["id"], cordoned=False)
        self.site.await_calm(self.patience)

    def watching(self):
        return self.site.traffic("outside", "gaps", PING_SECONDS * max(1, len(self.guests) / ROUTERS), *self.addresses)

    def moves(self):
        return len(self.site.api.list("events", kind="move"))

    def gather(self):
        """Back to host1."""
        self.cordon("host2", "host3")
        self.uncordon("host1")
        for name in ("host2", "host3"):
            self.site.relocate("drain", name, at_once=50)
        self.uncordon("host2", "host3")


@contextmanager
def _estate(folder, routers=ROUTERS, is_encrypted=False):
    folder.mkdir(exist_ok=True)
    (settings := folder / "tunnels.conf").write_text(ENCRYPTED)
    with running_site(folder / "lab", hosts=4, config_files=[settings] if is_encrypted else []) as site:
        yield Estate(site, routers)


@contextmanager
def _remains(site, name):
    """Keeps a machine's namespaces. To free them the one kernel would hold a lock that the survivors need."""
    pid = site.lab.machine(name).pid
    with Path(f"/proc/{pid}/ns/net").open(), Path(f"/proc/{pid}/ns/mnt").open():
        yield


def _power_off_gap(estate, meanwhile=nullcontext, with_server=False):
    site = estate.site
    if not site.lab.layout.machines["host1"].is_on:
        site.heal("host1")
        estate.gather()
    with _remains(site, "host1"), estate.watching() as seen:
        time.sleep(2)  # Until every address has been resolved, and answers.
        with meanwhile(site):
            if with_server:
                site.fault("server", "power-off")
            site.fault("host1", "power-off")
            time.sleep(4)  # Asking sooner would slow what is being measured.
        estate.await_reach()
    if with_server:
        site.restart("server")
        site.lab.wait_for_server("server")
    wait_for(lambda: not any(agent["load"] for agent in site.host("host1")["agents"]), "the moves", estate.patience)
    return seen["gap"]


def _power_off_gaps(folder, routers, runs, meanwhile=nullcontext):
    with _estate(folder, routers) as estate:
        return [_power_off_gap(estate, meanwhile) for _ in range(runs)]


def beside_keepalived(folder):
    """Our gaps and its, as the same pings from outside see them."""
    return _power_off_gaps(folder / "ours", ROUTERS, 3), [_keepalived_gap(folder / f"theirs{run}") for run in range(3)]


def keepalived(folder):
    ours, theirs = beside_keepalived(folder)
    yield Figure("Power-off of one address's host under keepalived: longest gap", theirs, "s")
    yield Figure(f"netmuster's gap for {ROUTERS} routers, as a share of that", [max(ours) / min(theirs)], "", 0.2)


def _power_offs(folder, routers, runs, target):
    for words, is_encrypted in (("", False), (", encrypted", True)):
        with _estate(folder / str(is_encrypted), routers, is_encrypted) as estate:
            gaps = [_power_off_gap(estate) for _ in range(runs)]
            yield Figure(f"Power-off of a host with {routers} routers{words}: longest gap", gaps, "s", target)
            gaps = [_power_off_gap(estate, with_server=True) for _ in range(runs)]
            yield Figure("... with the server and its database dead", gaps, "s", target)


def power_off(folder):
    return _power_offs(folder, ROUTERS, 5, 0.45)


def power_off_200(folder):
    return _power_offs(folder, 200, 3, 0.6)


def power_off_1000(folder):
    yield Figure("Power-off of a host with 1,000 routers: longest gap", _power_off_gaps(folder, 1000, 1), "s")


def beside_bulks(folder):
    alone = Figure(
        f"Power-off of a host with {ROUTERS} routers: longest gap",
        _power_off_gaps(folder / "alone", ROUTERS, 5),
        "s",
    )
    yield alone
    beside = Figure(
        f"... during {BULKS} bulk creates of 1,000 ports",
        _power_off_gaps(folder / "beside", ROUTERS, 5, _bulks),
        "s",
    )
    yield beside
    yield Figure("... which add", [beside.median - alone.median], "s", 0.5)


@contextmanager
def _bulks(site):
    """Each must succeed, and the last must outlast the failover."""
    body = {"ports": [{"network_id": site.network(cidr="10.0.0.0/16", enable_dhcp=False)["id"]}] * 1000}
    clients = [site.lab.api_of("server") for _ in range(BULKS)]
    for each in clients:
        each.list("routers", limit=1)  # To log in.
    with ThreadPoolExecutor(BULKS) as pool:
        bulks = [pool.submit(_ended_at, each, body) for each in clients]
        yield
        moved_at = site.api.list("events", kind="move")[-1]["created_at"]
        assert max(each.result() for each in bulks) >= moved_at


def _ended_at(api, body):
    return api.call("POST", "/ports", body)["ports"][0]["created_at"]


def _keepalived_gap(folder):
    """With Neutron's settings for it."""
    with running_site(folder, hosts=2) as site, ExitStack() as stack:
        for n, host in enumerate(site.lab.layout.hosts, start=11):
            (conf := folder / f"{host}.keepalived").write_text(
                "vrrp_instance v {\nstate BACKUP\ninterface eth1\nvirtual_router_id 1\npriority 50\nadvert_int 2\n"
                "nopreempt\nvirtual_ipaddress {\n198.18.0.2/16\n}\n}\n"
            )
            site.run(host, "ip", "address", "add", f"198.18.0.{n}/16", "dev", "eth1")
            stack.enter_context(site.background(host, "keepalived", "--dont-fork", "--vrrp", "--use-file", conf))
            site.await_reach("outside", "198.18.0.2")
        time.sleep(3)
        with site.traffic("outside", "gaps", PING_SECONDS, "198.18.0.2") as seen:
            site.fault("host1", "power-off")
            site.await_reach("outside", "198.18.0.2")
        return seen["gap"]


def services(folder):
    vip_gaps, lease_waits = [], []
    for run in range(3):
        with running_site(folder / str(run)) as site:
            public, network = site.public_network(), site.network()
            where = {"subnet_id": public["subnet"]["id"], "protocol": "TCP"}
            pool = site.api.create("lb/pools", lb_method="ROUND_ROBIN", **where)
            vip = site.api.create("lb/vips", pool_id=pool["id"], protocol_port=80, **where)
            site.guest("guest", "host3", network)
            assert site.where(pool) == site.where(network) == "host1"
            site.await_calm()
            time.sleep(1)
            with site.traffic("outside", "gaps", PING_SECONDS, vip["address"]) as seen:
                started = time.monotonic()
                site.fault("host1", "power-off")
                site.run("guest", "busybox", "udhcpc", "-fnq", "-i", "eth0", "-T1", "-t10", "-s", "/bin/true")
                lease_waits.append(time.monotonic() - started)
                site.await_reach("outside", vip["address"])
            vip_gaps.append(seen["gap"])
    yield Figure("Power-off of a pool's host: longest gap at its VIP", vip_gaps, "s", 1)
    yield Figure("... until a new lease, for a client that asks each second", lease_waits, "s", 2)


def drain(folder):
    with running_site(folder, hosts=4) as site:
        estate = Estate(site)
        for count, guests, target in ((500, estate.guests, 50), (5000, estate.guests[:5], None)):
            runs = []
            for _ in range(3):
                estate.gather()
                runs.append(_drain_once(estate, guests, count))
            gaps, outages, lost = map(list, zip(*runs, strict=True))
            what = f"{count:,} connections on each of {len(guests)}"
            yield Figure(f"Drain of {ROUTERS} routers, {what}: gap", gaps, "ms", target)
            yield Figure("... the longest in which a ping was lost", outages, "ms")
            yield Figure("... connections lost", [sum(lost)], "", 0)


def _drain_once(estate, guests, count):
    site = estate.site
    with ExitStack() as clients, ExitStack() as servers:
        accepted = [servers.enter_context(site.traffic(name, "accept")) for name in guests]
        addresses, step = estate.addresses[: len(guests)], max(1, 5000 // count)
        for start in range(0, len(addresses), step):
            clients.enter_context(site.traffic("outside", "connect", count, 0, *addresses[start : start + step]))
        with estate.watching() as seen:
            time.sleep(1)
            site.relocate("drain", "host1")
        servers.close()
    return seen["gap"] * 1000, seen["outage"] * 1000, count * len(guests) - sum(each["answered"] for each in accepted)


def outages(folder):
    with running_site(folder, hosts=4) as site:
        estate = Estate(site)
        moves = estate.moves()
        with estate.watching() as seen:
            site.fault("host1", "kill")
            time.sleep(18)
            site.heal("host1")
            site.fault("server", "kill")
            for host in site.lab.layout.hosts:
                site.fault(host, "kill")
                time.sleep(QUIET_SECONDS / 4)
                site.restart(host)
            site.heal("server")
            site.await_calm()
        yield Figure("Agent down 18 s, then server 2 min with restarts: pings lost", [seen["lost"]], "", 0)
        yield Figure("... moves", [estate.moves() - moves], "", 0)


def false_alarms(folder):
    for words, is_encrypted in (("", False), (", encrypted", True)):
        with _estate(folder / str(is_encrypted), is_encrypted=is_encrypted) as estate:
            for what, strain in (("Every core saturated for 2 min", _saturate), ("1% loss for 10 min", _lose_packets)):
                moves = estate.moves()
                strain(estate.site)
                estate.site.await_calm()
                yield Figure(f"{what}{words}: moves", [estate.moves() - moves], "", 0)


def _saturate(site):
    spin = sys.executable, "-c", f"import time\nend = time.time() + {QUIET_SECONDS}\nwhile time.time() < end: pass"
    for burner in [subprocess.Popen(spin) for _ in range(4 * os.cpu_count())]:
        burner.wait()


def _lose_packets(site):
    """In each direction, on every cable."""
    switch, rule = site.lab.layout.switch, "numgen random mod 100 0 counter drop"
    switch.run("nft", f"table bridge loss {{ chain forward {{ type filter hook forward priority 0; {rule}; }}; }}")
    time.sleep(LOSSY_SECONDS)
    assert "packets 0 " not in switch.run("nft", "list", "table", "bridge", "loss")
    switch.run("nft", "delete", "table", "bridge", "loss")


def adoption(folder):
    with running_site(folder, hosts=4) as site:
        estate, samples = Estate(site, 250), []
        with estate.watching() as seen:
            for _ in range(3):
                site.fault("host1", "kill")
                wait_for(lambda: not site.host("host1")["alive"], "its death")
                started = time.monotonic()
                site.restart("host1")
                wait_for(lambda: site.host("host1")["in_sync"], "the adoption", 120, 0.1)
                samples.append(time.monotonic() - started)
        yield Figure("Agent restart that adopts 250 routers, until in sync", samples, "s", 5)
        yield Figure("... pings lost", [seen["lost"]], "", 0)


def new_leader(folder):
    with running_site(folder, servers=2) as site:
        names = ["server", "server2"]
        for fault in ("kill", "freeze", "power-off"):
            yield Figure(
                f"The leading server's {fault}, until another leads", list(_elections(site, names, fault)), "s", 3
            )


def _elections(site, names, fault):
    for _ in range(3):
        api = site.lab.api_of(names[1])
        before, started = len(api.list("events", kind="leader")), time.monotonic()
        site.fault(names[0], fault)
        wait_for(
            lambda api=api, before=before: len(api.list("events", kind="leader")) > before, "the election", 30, 0.02
        )
        yield time.monotonic() - started
        site.heal(names[0])
        site.await_calm()
        names.reverse()
    assert site.api.list("events", kind="death") == []
