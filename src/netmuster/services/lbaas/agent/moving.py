"""One load balancer's part in a planned move: what its old host tells the new one, and the relay between the two."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from ipaddress import ip_address

import msgspec

from netmuster.extensions import Namespace
from netmuster.services.lbaas.agent.haproxy import Haproxy
from netmuster.services.lbaas.agent.plan import Balancer
from netmuster.services.lbaas.agent.relay import (
    TABLE,
    Client,
    Leftovers,
    neighbours_of_new_host,
    routes_of_old_host,
    table_of_new_host,
)

_RECORD = "leftovers.json"
_SOURCE_PORTS = "/proc/sys/net/ipv4/ip_local_port_range"


class Move:
    def __init__(self, namespace: Namespace, haproxy: Haproxy) -> None:
        self._namespace = namespace
        self._haproxy = haproxy
        self._balancer: Balancer | None = None
        self._lock = threading.Lock()  # A handover's step may run beside an `ensure`.

    def follow(self, balancer: Balancer) -> None:
        """Once its namespace is built."""
        with self._lock:
            self._balancer = balancer
            self._relay(self._recorded())  # First, as it may clear away what the move before this one left.
            if balancer.twins:
                self._ip(routes_of_old_host(balancer))

    def pack(self, is_last: bool) -> Iterator[str]:
        if not (self._balancer and self._balancer.is_serving):
            return
        yield f"ports {self._namespace.run('cat', _SOURCE_PORTS).split()[0]}"
        with suppress(OSError):  # A haproxy that does not answer must not keep it from leaving.
            yield from (" ".join(["session", *each]) for each in self._haproxy.sessions())
            yield from () if is_last else (" ".join(["failed", *each]) for each in self._haproxy.failed_members())
        if is_last and self._balancer.relay:
            yield from self._clients(self._balancer)
            yield "complete"

    def unpack(self, lines: Sequence[str]) -> None:
        told = defaultdict[str, list[list[str]]](list)
        for kind, *words in map(str.split, lines):
            told[kind].append(words)
        with self._lock:
            if not (self._balancer and self._balancer.is_serving):
                return
            leftovers = self._recorded()
            if self._balancer.relay and told["ports"] and leftovers is None:
                leftovers = Leftovers(self._balancer.relay.id, int(told["ports"][0][0]))
                # Both hosts call members from one address, and must never choose the same port.
                self._namespace.run("tee", _SOURCE_PORTS, input=" ".join(map(str, leftovers.free_ports)))
            if leftovers and told["complete"]:
                clients = frozenset(
                    Client(str(ip_address(a)), int(b), str(ip_address(c)), int(d)) for a, b, c, d in told["client"]
                )
                leftovers = msgspec.structs.replace(leftovers, clients=clients)
            self._relay(leftovers)
            sessions = [(table, key, member) for table, key, member in told["session"]]
            self._haproxy.inherit(sessions, [(backend, id) for backend, id in told["failed"]])

    def _clients(self, balancer: Balancer) -> Iterator[str]:
        ports = " or ".join(f"sport = :{port}" for port in balancer.ports)
        for state, *_, own, peer in map(str.split, self._namespace.run("ss", "-Htna", ports).splitlines()):
            (vip, vip_port), (address, port) = (end.rsplit(":", 1) for end in (own, peer))
            if state not in ("LISTEN", "TIME-WAIT") and vip.strip("[]") in balancer.addresses:
                yield f"client {address.strip('[]')} {port} {vip.strip('[]')} {vip_port}"

    def _recorded(self) -> Leftovers | None:
        if self._balancer and self._balancer.is_serving and (relay := self._balancer.relay):
            with suppress(FileNotFoundError):
                leftovers = msgspec.json.decode((self._namespace.folder / _RECORD).read_bytes(), type=Leftovers)
                return leftovers if leftovers.relay_id == relay.id else None
        return None

    def _relay(self, leftovers: Leftovers | None) -> None:
        record = self._namespace.folder / _RECORD
        if leftovers and self._balancer:
            self._namespace.write(_RECORD, msgspec.json.encode(leftovers, order="deterministic").decode())
            self._ip(neighbours_of_new_host(self._balancer))
            self._namespace.keep_table(TABLE, table_of_new_host(self._balancer, leftovers))
        elif record.exists():
            self._namespace.keep_table(TABLE, None)
            self._ip(["neighbour flush all nud permanent"])
            record.unlink()

    def _ip(self, commands: Iterable[str]) -> None:
        self._namespace.run("ip", "-batch", "-", input="".join(f"{command}\n" for command in commands))
