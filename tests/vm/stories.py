"""What `run_stories.py` runs in the VM. The stories share one lab, and each starts where the last ended."""

import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from netmuster.client import waiting
from netmuster.lab import wiring
from netmuster.lab.machines import Machine
from netmuster.services.security_groups.agent.tracking import IN_THE_BRIDGE
from tests.lab.security_groups import test_changes, test_paths
from tests.support.lab import forking_daemons, running_site
from tests.support.lending import remove_guests
from tests.vm import gre_and_vlan


def netfilter_is_loaded_before_any_machine_could_ask_for_it():
    module, switch = Path("/sys/module/nfnetlink"), Machine.start_switch(None)
    assert not module.exists()
    wiring.build_switch(switch)
    switch.power_off()
    assert (module / "initstate").read_text() == "live\n"


def security_groups_hold_where_the_bridge_tracks_connections(site):
    """A few of those in `run_security_groups.py`, here after the tunnels have been converted."""

    def with_no_guests(hosts):
        remove_guests(site.lab)
        return site

    test_paths.test_tenants_with_equal_addresses_do_not_meet(with_no_guests)
    test_paths.test_large_datagrams_and_icmp_errors(with_no_guests, stateful=True)
    test_changes.test_removing_a_rule_or_a_member_cuts_its_connections_and_no_others(with_no_guests)
    assert f"table {IN_THE_BRIDGE.table}" in site.out("host1", "nft", "list", "tables").splitlines()


def main():
    netfilter_is_loaded_before_any_machine_could_ask_for_it()
    print(f"{time.monotonic():4.0f} s: starting the lab", flush=True)
    # By its own clock the VM is several times slower than a real machine, so every wait gets three times its limit.
    waiting.time = SimpleNamespace(monotonic=lambda: time.monotonic() / 3, sleep=time.sleep)
    gre_and_vlan.write_settings("vxlan")
    folder = Path(tempfile.mkdtemp())
    try:
        with forking_daemons(), running_site(folder, config_files=[gre_and_vlan.SETTINGS]) as site:
            for story in (*gre_and_vlan.STORIES, security_groups_hold_where_the_bridge_tracks_connections):
                print(f"{time.monotonic():4.0f} s: {story.__name__}", flush=True)
                story(site)
    finally:
        for log in sorted(folder.glob("*.log")):
            print(f"--- {log.name}\n{log.read_text()}")


if __name__ == "__main__":
    main()
