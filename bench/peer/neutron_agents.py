"""Simulated agents, on Neutron's own RPC library. It runs in Neutron's environment, not the project's.

Arguments: the settings file, the number of hosts, and the agents on each. It registers them and prints "ready".
Then for each line of input it has them report at the default interval for that many seconds, and prints the count.
"""

import itertools
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import oslo_messaging
from neutron.agent import rpc
from neutron.common import config
from neutron.conf.agent import common
from neutron_lib import context
from neutron_lib import rpc as messaging
from oslo_config import cfg

KINDS = (
    ("Open vSwitch agent", "neutron-openvswitch-agent", "N/A", {"tunnel_types": ["vxlan"], "bridge_mappings": {}}),
    ("DHCP agent", "neutron-dhcp-agent", "dhcp_agent", {"dhcp_lease_duration": 86400, "networks": 0, "ports": 0}),
    ("L3 agent", "neutron-l3-agent", "l3_agent", {"agent_mode": "legacy", "routers": 0, "floating_ips": 0}),
    ("Metadata agent", "neutron-metadata-agent", "N/A", {"nova_metadata_port": 8775}),
    ("Metering agent", "neutron-metering-agent", "metering_agent", {"measure_interval": 30}),
)


class Obliging:
    """The server waits for the L3 agent that it gives a router to."""

    target = oslo_messaging.Target(version="1.9")

    def router_added_to_agent(self, context, payload):
        pass


def main(settings, hosts, per_host):
    config.register_common_config_options()
    common.register_agent_state_opts_helper(cfg.CONF)
    config.init(["--config-file", settings])
    messaging.get_server(oslo_messaging.Target(topic="l3_agent", server="sim1"), [Obliging()]).start()
    api, interval = rpc.PluginReportStateAPI("q-reports-plugin"), cfg.CONF.AGENT.report_interval
    keys = ("agent_type", "binary", "topic", "configurations")
    states = [
        dict(zip(keys, kind, strict=True), host=f"sim{n + 1}", availability_zone="nova")
        for n in range(int(hosts))
        for kind in KINDS[: int(per_host)]
    ]

    def report(state):
        return api.report_state(context.get_admin_context_without_session(), state, True)

    def paced(seconds):
        started = time.monotonic()
        for n, state in enumerate(itertools.islice(itertools.cycle(states), int(len(states) * seconds / interval))):
            time.sleep(max(started + n * interval / len(states) - time.monotonic(), 0))
            yield state

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(report, states))
        print("ready", flush=True)
        for line in sys.stdin:
            print(len(list(pool.map(report, paced(float(line))))), flush=True)
    os._exit(0)  # The library's threads would keep it alive.


main(*sys.argv[1:])
