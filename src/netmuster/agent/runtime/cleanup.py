"""Takes away all that an agent has built on this machine."""

import shutil
from collections.abc import Iterator

from netmuster.agent.firewalls.keeper import remove_exemptions
from netmuster.agent.linux import guest_devices, programs
from netmuster.agent.linux.machine import RUN_DIR, LinuxMachine, require_privileges
from netmuster.agent.linux.nft import listed_tables
from netmuster.agent.overlay.encryption import remove_routing
from netmuster.agent.runtime.roles import BUILDERS, load_builder
from netmuster.extensions.agent.manager import L2AgentExtensionManager
from netmuster.model.entries import installed
from netmuster.model.errors import NetmusterError
from netmuster.model.files import exclusive
from netmuster.model.settings import Settings

# The first release did not mark its tables. These are all that it made, but for one for each extension of the l2 role.
_UNMARKED = ("inet netmuster", "bridge netmuster", "bridge netmuster-ports", "bridge netmuster-claims")


def clean_up(settings: Settings) -> str:
    """Returns what it removed, in words. A guest's own namespace stays, and so does a tap that a hypervisor made."""
    require_privileges()
    with exclusive(RUN_DIR, "agent"):
        machine = LinuxMachine(settings)
        machine.devices.refresh()
        namespaces = machine.namespaces("")
        failures = list(_undo_builders(machine, settings))
        machine.devices.refresh()
        machine.destroy(machine.namespaces(""))
        extensions = list(installed(L2AgentExtensionManager.group))
        L2AgentExtensionManager(extensions, settings, machine).clean_up()

        machine.devices.refresh()
        # A name alone proves nothing: Neutron's taps are named as ours are.
        devices = [it for it in machine.devices.all.values() if it.is_ours or guest_devices.made_as(it)]
        lent = [
            it for it in devices if guest_devices.short_id(it) and guest_devices.made_as(it) not in guest_devices.OURS
        ]
        doomed = [it.name for it in devices if it not in lent]
        programs.batch("ip", [f"link set dev {it.name} nomaster group default" for it in lent if it.is_ours])
        for device in lent:
            guest_devices.unmark(device)
        machine.devices.delete(doomed)
        remove_routing(machine)

        unmarked = {*_UNMARKED, *(f"bridge ext-{name}" for name in extensions)}
        tables = [name for name, is_marked in listed_tables().items() if is_marked or name in unmarked]
        for name in tables:
            machine.keep_table(name, None)
        remove_exemptions()
        shutil.rmtree(RUN_DIR)
    if failures:
        raise NetmusterError(f"All is removed, but for what these builders made. {' '.join(failures)}")
    return f"{len(namespaces)} namespaces, {len(doomed)} devices and {len(tables)} nftables tables"


def _undo_builders(machine: LinuxMachine, settings: Settings) -> Iterator[str]:
    """Each that is installed, whether or not the settings still name it. Yields the failures."""
    for name in installed(BUILDERS):
        try:
            builder = load_builder(name)(machine, settings)
            if found := set(builder.found()):
                builder.remove(found)
        except Exception as error:
            yield f"{name}: {error!r}."
