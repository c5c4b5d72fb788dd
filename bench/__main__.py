import sys
import tempfile
from pathlib import Path

from bench import (
    containers,
    control_plane,
    crowds,
    data_plane,
    encryption,
    failover,
    growth,
    history,
    limits,
    load_balancers,
    security_groups,
    tracing,
)
from bench.figures import hardware
from bench.peer import ours

BENCHMARKS = {
    each.__name__: each
    for each in (
        ours.without_peer,
        control_plane.start_up,
        control_plane.console,
        control_plane.help_text,
        limits.pages,
        limits.long_lists,
        limits.bulk,
        limits.refusals,
        tracing.traces,
        history.history_cost,
        history.history_pages,
        data_plane.agent_memory,
        data_plane.eviction,
        containers.cni,
        load_balancers.nested_create,
        crowds.crowded_network,
        growth.one_more_port,
        growth.busy_neighbour,
        security_groups.group_throughput,
        security_groups.group_packet_cost,
        security_groups.group_fan_out,
        encryption.encrypted_throughput,
        failover.power_off,
        failover.power_off_200,
        failover.power_off_1000,
        failover.keepalived,
        failover.beside_bulks,
        failover.services,
        failover.drain,
        failover.outages,
        failover.false_alarms,
        failover.adoption,
        failover.new_leader,
    )
}

if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
    sys.exit(f"There is no benchmark {min(unknown)}. Choose from {', '.join(BENCHMARKS)}.")
print(hardware(), "Medians, then the spread.")
for name in sys.argv[1:] or BENCHMARKS:
    with tempfile.TemporaryDirectory() as folder:
        for figure in BENCHMARKS[name](Path(folder)):
            print(figure.row(), flush=True)
