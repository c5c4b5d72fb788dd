"""A router's connections are the same on the host that takes it over, on the real kernel."""

from itertools import product
from types import SimpleNamespace

from netmuster.agent.linux.programs import run
from netmuster.services.routers.agent import connections
from tests.support.own_network import in_own_network

NAT = "table ip t { chain c { type nat hook postrouting priority 100; ip daddr 192.0.2.1 masquerade; }; }"
PROTOCOLS = "udp", "tcp --state ESTABLISHED", "sctp --state ESTABLISHED --orig-vtag 1 --reply-vtag 2"
# The address and port that answer, and those that are answered.
TRANSLATIONS = (
    ("-g 10.0.0.3 -q 10.0.0.4", 80, 5000),
    ("-r 198.18.0.7 -n 198.18.0.2", 8080, 6000),
    ("-r 198.18.0.7 -g 10.0.0.3 -n 198.18.0.2", 80, 6000),
)


@in_own_network
def test_addresses_and_ports_stay_translated_at_either_end_and_at_both():
    run("nft", NAT)
    router = SimpleNamespace(run=run)
    for n, (protocol, (addresses, answering, answered)) in enumerate(product(PROTOCOLS, TRANSLATIONS)):
        ports = f"--sport {5000 + n} --dport 8080 --reply-port-src {answering} --reply-port-dst {answered + n}"
        flow = f"-u SEEN_REPLY,ASSURED -s 10.0.0.4 -d 198.18.0.7 {addresses} -p {protocol} {ports}"
        run("conntrack", "-I", "-t", "100", *flow.split())
    before = connections.dump(router, is_last=True)
    assert sum("--reply-port-src 80 --reply-port-dst 600" in flow for flow in before) == len(PROTOCOLS)
    run("conntrack", "-F")

    connections.load(router, list(before.values()))

    assert connections.dump(router, is_last=True).keys() == before.keys()
