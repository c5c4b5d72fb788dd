"""What encrypted tunnels cost."""

import json
from contextlib import ExitStack

from bench.figures import Figure
from netmuster.client.waiting import wait_for
from tests.support.encryption import ENCRYPTED
from tests.support.lab import running_site

ROUNDS = 11


def encrypted_throughput(folder):
    """Two labs take turns, each with its default MTU. Both hosts of a lab share this machine's cores."""
    (folder / "encrypted.ini").write_text(ENCRYPTED)
    with ExitStack() as stack:
        ends = []
        for name, files in (("clear", []), ("encrypted", [folder / "encrypted.ini"])):
            site = stack.enter_context(running_site(folder / name, hosts=2, config_files=files))
            network = site.network()
            site.guest("client", "host1", network)
            ends.append((site, site.guest("far", "host2", network)))
            stack.enter_context(site.background("far", "iperf3", "-s"))
            wait_for(lambda site=site: ":5201 " in site.out("far", "ss", "-Hltn"), "iperf3")
        is_in_kernel = site.links("host1")["netmuster-wg1"]["linkinfo"]["info_kind"] == "wireguard"
        rounds = [[_megabits(*end) for end in ends] for _ in range(ROUNDS)]
    yield Figure("TCP throughput across a tunnel, in the clear", [it[0] for it in rounds], "Mbit/s")
    kind = "the kernel's WireGuard" if is_in_kernel else "wireguard-go"
    yield Figure(f"... encrypted by {kind}", [it[1] for it in rounds], "Mbit/s")
    yield Figure("... encrypted, over in the clear", [it[1] / it[0] for it in rounds], "")


def _megabits(site, address):
    run = site.out("client", "iperf3", "--json", "--time=1", "--client", address)
    return json.loads(run)["end"]["sum_received"]["bits_per_second"] / 1e6
