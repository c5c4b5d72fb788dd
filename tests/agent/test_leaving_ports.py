"""A guest that is up on its bridge is filtered, whenever the news comes that its port has gone."""

from unittest import mock

from netmuster.agent.linux.machine import LinuxMachine
from netmuster.agent.linux.programs import batch, run
from netmuster.agent.ports import attachments
from netmuster.agent.ports.role import L2Role
from netmuster.extensions import Network, Port, Subnet, WantedState
from netmuster.model.link import Entry, Revision, Snapshot, encode
from netmuster.model.settings import Settings
from netmuster.model.wanted import Member, Tunnels
from tests.support.own_network import in_own_network

NETWORK = Network("net", "vxlan", None, 7, 1450, True)
LEAVING, STAYING = "0000000a-00", "0000000b-00"


def port(id):
    mac = f"fa:16:3e:00:00:{id[6:8]}"
    return Port(id, NETWORK.id, "project", mac, (), True, "", None, 1, sources={mac: ("10.0.0.2",)})


@in_own_network
def test_a_port_that_goes_while_it_is_first_plugged_keeps_its_rules_until_it_is_removed():
    machine = LinuxMachine(Settings())
    role = L2Role(machine, Settings())
    taps = (f"link add name tap{id} type veth peer name far{id}" for id in (LEAVING, STAYING))
    batch("ip", [f"link add name {machine.bridges.name(NETWORK)} up type bridge", *taps])
    machine.devices.refresh()

    def plan(*ids):
        wanted = WantedState("host", [Network, Subnet, Port, Member, Tunnels])
        values = NETWORK, *map(port, ids)
        wanted.apply(Snapshot(Revision("", 1), tuple(Entry(it.kind, it.id, encode(it)) for it in values)))
        machine.interlock.set_latest(wanted.derived(attachments.by_stem))
        return role.plan(wanted)

    specs = plan(LEAVING, STAYING)
    with mock.patch("netmuster.agent.linux.bridge_entries.pin", side_effect=lambda *_: plan(STAYING)):  # It is up.
        role.ensure(LEAVING, specs[LEAVING])
    role.ensure(STAYING, specs[STAYING])

    machine.devices.refresh()
    assert machine.devices.by_port[LEAVING].is_up
    assert LEAVING in run("nft", "list", "ruleset")
    role.remove([LEAVING])
    assert LEAVING not in run("nft", "list", "ruleset")
