"""The lab's cables: the bridges `underlay` and `public` in the switch's namespace, and the cuts made in them."""

from ipaddress import IPv4Address

from netmuster.lab.layout import OUTSIDE, OUTSIDE_ADDRESS, PUBLIC, SERVER, Layout, underlay_address
from netmuster.lab.machines import Machine


def build_switch(switch: Machine) -> None:
    # With no address of its own, and no IPv6 to make one, the switch cannot be reached from any machine.
    switch.run("sh", "-c", "f=/proc/sys/net/ipv6/conf/default/disable_ipv6; [ ! -e $f ] || echo 1 > $f")
    switch.ip(
        *(f"link add name {name} up type bridge forward_delay 0 mcast_snooping 0" for name in ("underlay", PUBLIC))
    )
    # Has the kernel load nfnetlink now. While it loads for one machine, it refuses the connections of the others.
    switch.run("nft", "list", "tables")


def cable(switch: Machine, name: str, machine: Machine) -> None:
    if name == OUTSIDE:
        nics = {"eth0": (PUBLIC, OUTSIDE_ADDRESS)}
    else:
        nics = {"eth0": ("underlay", f"{underlay_address(name)}/16")}
        if name.startswith("host"):
            nics["eth1"] = (PUBLIC, "")
    for nic, (bridge, address) in nics.items():
        # By path, since the switch's own processes know the machine by another id.
        peer = f"peer name {nic} address {_mac(name, nic)} netns /proc/{machine.pid}/ns/net"
        switch.ip(f"link add name {name}-{nic} master {bridge} up type veth {peer}")
        machine.ip(*([f"address add {address} dev {nic}"] if address else []), f"link set dev {nic} up")


def uncable(switch: Machine, name: str) -> None:
    """The kernel frees a dead machine's devices in its own time; this is at once."""
    switch.run("sh", "-c", 'for nic in eth0 eth1; do ip link del dev "$0-$nic" 2>/dev/null; done; true', name)


def apply_cuts(layout: Layout) -> None:
    rules = []
    for name, kinds in layout.cuts.items():
        for near, far in (("iifname", "oifname"), ("oifname", "iifname")):
            if "cut-control" in kinds:
                rules.append(f'{near} "{name}-eth0" {far} "{"host" if name in layout.api_ports else SERVER}*" drop')
            if "cut-underlay" in kinds:
                rules.append(f'{near} "{name}-eth0" {far} "host*" drop')
    chain = "chain forward {\ntype filter hook forward priority 0;\n" + "\n".join(rules) + "\n}"
    layout.switch.run(
        "nft", "-f", "-", input=f"table bridge lab\ndelete table bridge lab\ntable bridge lab {{\n{chain}\n}}\n"
    )
    running = [name for name in layout.hosts if layout.machines[name].is_on]
    layout.switch.ip(
        *(
            f"link set dev {name}-eth1 {'down' if 'cut-uplink' in layout.cuts.get(name, ()) else 'up'}"
            for name in running
        )
    )


def _mac(name: str, nic: str) -> str:
    """The same after a power cut, as a real machine's is."""
    number = 0 if name == OUTSIDE else int(IPv4Address(underlay_address(name))) & 0xFFFF
    return f"02:4c:41:0{nic[-1]}:{number.to_bytes(2).hex(':')}"
