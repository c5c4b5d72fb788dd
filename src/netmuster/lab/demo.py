"""`netmuster demo`: the product's main job, told with real packets. Every claim it prints has just been checked."""

import os
import shutil
import tempfile
import time
from ipaddress import ip_interface
from pathlib import Path

from rich.console import Console

from netmuster.agent.linux import programs
from netmuster.client.api import Json
from netmuster.client.waiting import wait_for
from netmuster.lab import guests
from netmuster.lab.faults import heal, inflict
from netmuster.lab.lab import Lab
from netmuster.lab.layout import OUTSIDE, OUTSIDE_ADDRESS, PUBLIC, SERVER, underlay_address
from netmuster.lab.traffic import answered_pings, dropped_tunnel_packets, fetch, forge_tunnel, longest_gap, serve_name
from netmuster.model.errors import NetmusterError


def run_demo(console: Console, keep: bool) -> None:
    programs.require(["ping", "dnsmasq", "conntrack", "haproxy"])
    started, folder = time.monotonic(), Path(tempfile.mkdtemp(prefix="netmuster-demo-"))
    story = _Story(console)
    story.step("A server on SQLite and three hosts start, each in namespaces of its own.")
    # Unless it is to be kept, the lab ends with this process, however that ends.
    lab, is_kept = None, False
    try:
        lab = Lab.up(folder, admit=False, lifeline=None if keep else os.pipe()[0])
        story.tell(lab)
        is_kept = keep
    finally:
        if not is_kept:
            if lab:
                lab.down()
            shutil.rmtree(folder)
    console.print(f"\nDone in {time.monotonic() - started:.0f} s. ", style="bold", end="")
    if keep:
        console.print("The lab is still up:")
        console.print(f"    export OS_CLIENT_CONFIG_FILE={lab.clouds_file} OS_CLOUD=netmuster")
        console.print(f"    netmuster lab exec --dir {folder} alice -- ip address")
        console.print(f"    netmuster lab down --dir {folder}")
    else:
        console.print("Everything it made is gone.")


class _Story:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._steps = 0

    def step(self, text: str) -> None:
        self._steps += 1
        self._console.print(f"\n{self._steps}. {text}", style="bold")

    def check(self, holds: object, text: str) -> None:
        if not holds:
            raise NetmusterError(f"The demo expected this, and it is not so: {text}")
        self._console.print(f"   ok  {text}", style="green")

    def tell(self, lab: Lab) -> None:
        for host in lab.api.list("hosts"):
            kinds = ", ".join(agent["agent_type"] for agent in host["agents"] if agent["alive"])
            self.check(
                host["alive"] and kinds and not host["member"], f"{host['name']} is alive: Midonet agent, {kinds}"
            )

        self.step("host1 and host2 are admitted to the overlay.")
        self._admit(lab, "host1")
        self._admit(lab, "host2")

        self.step("A network is created, and scheduled to a DHCP agent.")
        network = lab.api.create("networks", name="blue")
        lab.api.create("subnets", name="blue", network_id=network["id"], cidr="10.1.0.0/24", ip_version=4)
        (agent,) = lab.api.list(f"networks/{network['id']}/dhcp-agents")
        self.check(
            agent["alive"],
            f"blue, 10.1.0.0/24, is VXLAN {network['provider:segmentation_id']}; DHCP is on {agent['host']}",
        )

        self.step("Guests on both hosts get leases from dnsmasq, and ping each other through the tunnel.")
        alice = self._guest(lab, "alice", "host1", "blue")
        self._ping(lab, "alice", self._guest(lab, "bob", "host2", "blue"))

        self._outsider(lab, network, alice)
        self._router(lab)
        self._pool(lab)
        self._power_cut(lab)

    def _outsider(self, lab: Lab, network: Json, alice: str) -> None:
        self.step("host3 is no member. It is told nothing, and its tunnel packets are dropped.")
        port = lab.api.create("ports", name="carol", network_id=network["id"], device_owner="compute:lab")
        guests.plug_guest(lab, "carol", "host3", port, network["mtu"])
        lab.wait_until_in_sync()
        built = lab.machine("host3").run("ip", "-brief", "link", "show", "type", "bridge")
        self.check(not built.strip(), "a port is bound to host3, yet it has built no bridge")
        with forge_tunnel(lab, "host3", network, underlay_address("host1"), "10.1.0.99/24"):
            replies = answered_pings(lab, "host3", alice, count=3, wait=1)
        dropped = dropped_tunnel_packets(lab, "host1")
        self.check(
            dropped and not replies,
            f"it forges a tunnel to host1 and pings alice: no reply; host1 dropped {dropped} packets",
        )

        self.step("host3 is admitted, and works.")
        self._admit(lab, "host3")
        wait_for(lambda: lab.api.show("ports", port["id"])["status"] == "ACTIVE", "carol's port")
        self.check(address := guests.start_dhcp_client(lab, "carol"), f"carol on host3 has leased {address}")
        self._ping(lab, "carol", alice)

    def _router(self, lab: Lab) -> None:
        self.step("A router joins blue to the physical network, with SNAT and a floating IP.")
        flat = {"provider:network_type": "flat", "provider:physical_network": PUBLIC, "router:external": True}
        public = lab.api.create("networks", name=PUBLIC, **flat)
        outside = ip_interface(OUTSIDE_ADDRESS)
        lab.api.create("subnets", network_id=public["id"], cidr=str(outside.network), ip_version=4, enable_dhcp=False)
        router = lab.api.create("routers", name="edge", external_gateway_info={"network_id": public["id"]})
        lab.api.call(
            "PUT", f"/routers/{router['id']}/add_router_interface", {"subnet_id": lab.api.find("subnets", "blue")["id"]}
        )
        self._placed(lab, "routers", router)
        self._ping(lab, "bob", str(outside.ip))
        floating = lab.api.create(
            "floatingips", floating_network_id=public["id"], port_id=lab.api.find("ports", "alice")["id"]
        )
        self.check(
            floating["router_id"] == router["id"], f"alice has the floating IP {floating['floating_ip_address']}"
        )
        self._groups(lab, floating["floating_ip_address"])

    def _groups(self, lab: Lab, floating: str) -> None:
        self.step("alice's security group keeps her ports closed to outside, until a rule opens one.")
        serve_name(lab, "alice")
        (group_id,) = lab.api.find("ports", "alice")["security_groups"]
        web = {"direction": "ingress", "protocol": "tcp", "port_range_min": 80, "port_range_max": 80}

        def ask() -> str:
            lab.wait_until_in_sync()
            return fetch(lab, OUTSIDE, f"http://{floating}/", seconds=1)

        self.check(not ask(), f"outside asks {floating} on port 80: no answer")
        rule = lab.api.create("security-group-rules", security_group_id=group_id, **web)
        self.check(ask() == "alice", "a rule opens port 80 to anywhere: alice answers")
        lab.api.delete("security-group-rules", rule["id"])
        self.check(not ask(), "the rule is removed: no answer")
        lab.api.create("security-group-rules", security_group_id=group_id, remote_ip_prefix="10.1.0.0/24", **web)
        self.check(not ask(), "another opens port 80 to blue alone: still no answer")
        why = lab.api.call("GET", f"/trace?from={OUTSIDE_ADDRESS.partition('/')[0]}&to=alice&protocol=tcp&port=80")[
            "trace"
        ]
        self.check(why["verdict"] == "dropped", f"`netmuster trace` says why: {why['hops'][-1]['text']}")

    def _pool(self, lab: Lab) -> None:
        self.step("A pool balances HTTP over alice and bob, behind a floating IP of its own.")
        web = {"subnet_id": lab.api.find("subnets", "blue")["id"], "protocol": "HTTP"}
        pool = lab.api.create("lb/pools", name="web", lb_method="ROUND_ROBIN", **web)
        serve_name(lab, "bob")
        for name in ("alice", "bob"):
            address = lab.api.find("ports", name)["fixed_ips"][0]["ip_address"]
            lab.api.create("lb/members", pool_id=pool["id"], address=address, protocol_port=80)
        vip = lab.api.create("lb/vips", pool_id=pool["id"], protocol_port=80, **web)
        public_id = lab.api.find("networks", PUBLIC)["id"]
        address = lab.api.create("floatingips", floating_network_id=public_id, port_id=vip["port_id"])[
            "floating_ip_address"
        ]
        self._placed(lab, "lb/pools", pool)
        names = [fetch(lab, OUTSIDE, f"http://{address}/") for _ in range(4)]
        self.check(sorted(names) == ["alice", "alice", "bob", "bob"], f"outside asks {address}: {', '.join(names)}")

    def _power_cut(self, lab: Lab) -> None:
        self.step("The server and the router's host lose their power together, during a ping.")
        wait_for(lambda: lab.api.call("GET", "/status")["status"]["ok"], "the standbys")
        before = _placement(lab, "edge")
        guest = next(name for name, host in lab.layout.guests.items() if host != before["host"])

        def cut_power() -> None:
            for name in (SERVER, before["host"]):
                inflict(lab, name, "power-off")

        gap = longest_gap(lab, guest, OUTSIDE_ADDRESS.partition("/")[0], cut_power)
        self.check(gap, f"the standby takes over by itself: {guest}'s pings to outside are back after {gap:.2f} s")
        heal(lab, SERVER)
        lab.wait_for_server(SERVER)
        after = wait_for(lambda: (it := _placement(lab, "edge"))["host"] != before["host"] and it, "the standby's word")
        self.check(
            after["host"] == before["standby"],
            f"the server returns and learns: edge is on {after['host']}, as {after['reason']}",
        )

    def _placed(self, lab: Lab, collection: str, resource: Json) -> None:
        lab.wait_until_in_sync()
        where = _placement(lab, resource["id"])
        is_active = lab.api.show(collection, resource["id"])["status"] == "ACTIVE"
        self.check(is_active, f"{resource['name']} is ACTIVE on {where['host']}, as {where['reason']}")

    def _admit(self, lab: Lab, name: str) -> None:
        host = lab.api.find("hosts", name)
        lab.api.create("agent_memberships", agent_id=host["id"], ip_address=host["tunnel_address"])
        self.check(lab.api.show("hosts", host["id"])["member"], f"{name} is a member, at {host['tunnel_address']}")

    def _guest(self, lab: Lab, name: str, host: str, network: str) -> str:
        address = guests.add_guest(lab, name, host, network)
        lease = guests.lease_of(lab, name)
        self.check(
            address, f"{name} on {host} has leased {address}, with gateway {lease['router']} and MTU {lease['mtu']}"
        )
        return address

    def _ping(self, lab: Lab, name: str, address: str) -> None:
        lab.wait_until_in_sync()
        replies = answered_pings(lab, name, address, count=5)
        self.check(replies == 5, f"{name} pings {address}: {replies} of 5 answered")


def _placement(lab: Lab, resource: str) -> Json:
    placement: Json = lab.api.list("explanations", resource=resource)[0]["placements"][0]
    return placement
