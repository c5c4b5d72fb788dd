"""What a frame on an external network costs a host with many routers there. Gateways are bare, 50 to a namespace."""

import multiprocessing
import os
import time

from bench.figures import Figure
from netmuster.agent.linux import frames
from tests.support.crowded_host import CrowdedHost, asking, gateway, mac_of
from tests.support.own_network import in_own_network

FRAMES = 200


def crowded_network(folder):
    for count in (200, 1500):
        results = multiprocessing.SimpleQueue()
        _measure(count, results)
        while not results.empty():
            what, samples = results.get()
            yield Figure(f"{count:,} gateways: {what}", samples, "µs")


@in_own_network
def _measure(count, results):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    host, ports = CrowdedHost(), [gateway(n) for n in range(count)]
    assert host.serve(ports) == []
    assert all(map(host.answers, ports))
    others = [gateway(count + n) for n in range(FRAMES)]
    (first, *_, last) = ((each.fixed_ips[0].ip_address, mac_of(each)) for each in ports)
    sent = {
        "another host's claim": [it for each in others for it in frames.claims(each, [each.token])],
        "its announcement": [it for each in others for it in frames.announcements(each, mark=frames.FOR_SWITCHES)],
        "ARP for the last": [asking(last[0])] * FRAMES,
        "a frame and its answer, the first": [asking(*first)] * FRAMES,
        "the same, the last": [asking(*last)] * FRAMES,
    }
    for what, each in sent.items():
        results.put((what, [_microseconds_each(host.wire, each) for _ in range(5)]))


def _microseconds_each(wire, sent):
    """The kernel does all of a frame's work before the call returns."""
    started = time.thread_time()
    for frame in sent:
        wire.send(frame)
    return (time.thread_time() - started) / len(sent) * 1e6
