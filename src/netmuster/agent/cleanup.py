"""Takes away all that an agent has built on this machine."""

import json
import shutil

from netmuster.agent import guest_devices
from netmuster.agent.linux import programs
from netmuster.agent.linux.machine import RUN_DIR, LinuxMachine, require_privileges
from netmuster.extensions.agent.manager import L2AgentExtensionManager
from netmuster.extensions.loading import installed
from netmuster.model.files import exclusive
from netmuster.model.settings import Settings


def clean_up(settings: Settings) -> str:
    """Returns what it removed, in words. A guest's own namespace stays, and so does a tap that a hypervisor made."""
    require_privileges()
    with exclusive(RUN_DIR, "agent"):
        machine = LinuxMachine(settings)
        machine.links.refresh()
        machine.destroy(namespaces := machine.namespaces(""))
        L2AgentExtensionManager(list(installed(L2AgentExtensionManager.group)), settings, machine).clean_up()

        machine.links.refresh()
        links = machine.links.all.values()
        lent = [
            it for it in links if guest_devices.short_id(it) and guest_devices.made_as(it) not in guest_devices.OURS
        ]
        doomed = [it.name for it in links if (it.is_ours or guest_devices.short_id(it)) and it not in lent]
        for link in lent:
            programs.run("ip", "link", "set", "dev", link.name, "nomaster", "group", "default", "alias", "")
        machine.links.delete(doomed)

        listed = (each.get("table") for each in json.loads(programs.run("nft", "--json", "list", "tables"))["nftables"])
        tables = [
            f"{it['family']} {it['name']}" for it in listed if it and it["name"].startswith(("netmuster", "ext-"))
        ]
        machine.tables.keep(dict.fromkeys(tables))
        shutil.rmtree(RUN_DIR)
    return f"{len(namespaces)} namespaces, {len(doomed)} devices and {len(tables)} nftables tables"
