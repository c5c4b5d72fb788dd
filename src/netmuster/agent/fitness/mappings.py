"""Checks the devices that the operator has mapped to physical networks. No I/O."""

from collections.abc import Iterator, Mapping

from netmuster.agent.fitness.finding import Finding
from netmuster.agent.linux.devices import Device
from netmuster.agent.overlay.physical import mapped_device
from netmuster.model.errors import NetmusterError
from netmuster.model.settings import LinuxBridge


def check(mappings: LinuxBridge, devices: Mapping[str, Device]) -> Iterator[Finding]:
    for physical_network in mappings.physical_networks:
        try:
            faults = list(_of_bridge(mapped_device(mappings, physical_network, devices)))
        except NetmusterError as error:
            faults = [str(error)]
        yield from (Finding("mappings", "fault", fault) for fault in faults)
    for name in mappings.bridge_mappings.values():
        if name in devices and not any(it.master == name and not it.is_ours for it in devices.values()):
            yield Finding("mappings", "warning", f"{name} has no NIC. Add one, unless it is meant for this host alone.")


def _of_bridge(device: Device) -> Iterator[str]:
    name = device.name
    if device.kind == "bridge" and not device.is_up:
        yield f"{name} is down. Run `ip link set dev {name} up`."
    if device.has_stp:
        yield (
            f"{name} runs spanning tree (STP), so each port that is plugged or fails over passes nothing at first, "
            f"usually for 30 s. If the bridge closes no loop, run `ip link set dev {name} type bridge stp_state 0`, "
            "and turn STP off in the machine's network configuration (`stp: false` in netplan)."
        )
    if device.needs_vlans:
        yield (
            f"{name} filters VLANs and gives a new port none, so ours pass nothing. "
            f"Run `ip link set dev {name} type bridge vlan_default_pvid VLAN`, with the VLAN of the flat network."
        )
