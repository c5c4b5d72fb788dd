"""More work beside the guide's guest. `python -m tests.deployment.tenant ACTION` does one of the things below."""

import fcntl
import os
import select
import socket
import struct
import sys

from netmuster.client.api import Client

_TUNSETIFF, _BARE_TAP = 0x400454CA, 0x1002
TAP, POOL_ADDRESS = "vm1-nic", "192.0.2.149"


def add_work(api):
    """What has the agent run its other programs: a pool in front of web1, with a floating IP, and a limit on web1."""
    web1, subnet = api.find("ports", "web1"), api.find("subnets", "blue")["id"]
    rule = {"direction": "ingress", "protocol": "tcp", "port_range_min": 80, "port_range_max": 80}
    api.create("security-group-rules", security_group_id=web1["security_groups"][0], **rule)
    pool = api.create("lb/pools", protocol="HTTP", lb_method="ROUND_ROBIN", subnet_id=subnet)["id"]
    api.create("lb/members", pool_id=pool, address=web1["fixed_ips"][0]["ip_address"], protocol_port=80)
    vip = api.create("lb/vips", pool_id=pool, protocol="HTTP", protocol_port=80, subnet_id=subnet)
    public = api.find("networks", "public")["id"]
    api.create("floatingips", floating_network_id=public, port_id=vip["port_id"], floating_ip_address=POOL_ADDRESS)
    policy = api.create("qos/policies", name="slow")["id"]
    api.create(f"qos/policies/{policy}/bandwidth_limit_rules", max_kbps=50000)
    api.update("ports", web1["id"], qos_policy_id=policy)
    api.create("ports", name="vm1", network_id=web1["network_id"])


def ask_through_the_tap(api):
    """As a hypervisor's guest would, for its router's MAC."""
    port = api.find("ports", "vm1")
    assert port["status"] == "ACTIVE", port
    mac, router = bytes.fromhex(port["mac_address"].replace(":", "")), socket.inet_aton("10.1.0.1")
    own = socket.inet_aton(port["fixed_ips"][0]["ip_address"])
    question = b"\xff" * 6 + mac + struct.pack("!HHHBBH", 0x806, 1, 0x800, 6, 4, 1) + mac + own + bytes(6) + router
    socket.if_nametoindex(TAP)  # Or the next lines would make it.
    tap = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tap, _TUNSETIFF, struct.pack("16sH22x", TAP.encode(), _BARE_TAP))
    for _ in range(100):
        os.write(tap, question)
        frame = os.read(tap, 2000) if select.select([tap], [], [], 1)[0] else b""
        if (frame[12:14], frame[20:22], frame[28:32]) == (b"\x08\x06", b"\x00\x02", router):
            return
    sys.exit("The router did not answer through the tap.")


if __name__ == "__main__":
    {"add-work": add_work, "ask-through-the-tap": ask_through_the_tap}[sys.argv[1]](Client.from_environment())
