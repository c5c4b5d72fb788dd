import socket
from pathlib import Path
from unittest import mock

from netmuster.agent.linux import bursts
from netmuster.agent.linux.frame_sender import FrameSender
from netmuster.agent.linux.frames import CLAIM_TYPE
from netmuster.agent.linux.namespace import disable_ipv6
from netmuster.agent.linux.programs import batch, run
from netmuster.client.waiting import wait_for
from tests.support.own_network import in_own_network


def frame(n):
    return b"\xff" * 6 + b"\2" * 6 + CLAIM_TYPE.to_bytes(2) + n.to_bytes(46)


def pair():
    batch("ip", ["link add name near type veth peer name far", "link add name down type bridge"])
    disable_ipv6("near", "far")
    batch("ip", ["link set dev near up", "link set dev far up"])


@in_own_network
def test_a_device_that_is_missing_or_down_costs_only_its_own_frames():
    pair()
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
        wire.bind(("far", CLAIM_TYPE))
        wire.settimeout(30)
        FrameSender().send((device, frame(n)) for n, device in enumerate(["down", "near", "missing", "down", "near"]))
        assert [wire.recv(100), wire.recv(100)] == [frame(1), frame(4)]


@in_own_network
def test_a_slow_nic_gets_more_frames_than_a_socket_holds():
    pair()
    run("tc", "qdisc", "add", "dev", "near", "root", "tbf", "rate", "20mbit", "burst", "2k", "limit", "1m")
    with mock.patch.object(bursts, "_STALLED_MILLISECONDS", 30_000):
        FrameSender().send(("near", frame(n)) for n in range(3000))
    wait_for(lambda: " 3000 " in Path("/proc/thread-self/net/dev").read_text(), "all to be sent")


@in_own_network
def test_a_round_of_claims_is_sent_in_small_parts():
    sender, claims = FrameSender(), [("near", frame(n)) for n in range(200)]
    sender.claims = claims
    with mock.patch.object(bursts, "send") as send:
        sender.send(claims[:1])
        wait_for(lambda: send.call_count >= 5, "a round")
        parts = [call.args[1] for call in send.call_args_list if len(call.args[1]) > 1][:4]
    assert sorted(each for part in parts for each in part) == claims
    assert max(map(len, parts)) == 50
