"""Load balancers' steps in a trace, whichever API they were made through."""

from collections.abc import Iterator
from dataclasses import replace
from ipaddress import ip_network

from msgspec import convert

from netmuster.extensions import Relay, Value, ways_to
from netmuster.extensions.server import (
    Departure,
    Dropped,
    Packet,
    Row,
    ServicePlugin,
    Settings,
    Thing,
    Trace,
    Tracer,
    is_in,
    ports_of,
)
from netmuster.services.lbaas.agent import octavia, pools
from netmuster.services.lbaas.agent.plan import Balancer, Wiring
from netmuster.services.lbaas.model import (
    MEMBER_SIDE_OWNER,
    PORT_OWNER,
    VIP_OWNER,
    Findings,
    Frontend,
    LoadBalancer,
    Member,
    Pool,
    PoolMember,
    Vip,
)
from netmuster.services.lbaas.server.tables import members, vips

_STEP = "load balancer"
_MOST_MEMBERS = 10
_SOURCE_PORT = 49153


class BalancerTracer(Tracer):
    device_owners = (PORT_OWNER, VIP_OWNER, MEMBER_SIDE_OWNER)

    def __init__(self, trace: Trace) -> None:
        super().__init__(trace)
        self._views: dict[str, _View] = {}

    def send(self, port: Row, packet: Packet) -> Departure:
        return self._view(port).route(packet)

    def receive(self, port: Row, packet: Packet) -> None:
        view = self._view(port)
        if packet.destination not in view.own_addresses:
            raise Dropped(_STEP, f"It is sent through {view.thing}, which is no router.", view.thing)
        if not packet.is_reply and packet.protocol != "icmp":
            view.serve(packet)

    def _view(self, port: Row) -> "_View":
        if (id := port["work_id"]) not in self._views:
            self._views[id] = _View(self, "pool" if port["device_owner"] == PORT_OWNER else "loadbalancer", port)
        return self._views[id]


class _View:
    """One load balancer as its host plans it."""

    def __init__(self, tracer: Tracer, resource: str, port: Row) -> None:
        self._trace, self._tx, self._is_v1 = tracer.trace, tracer.tx, resource == "pool"
        if resource not in self._tx.registry.collections:
            text = "Its load balancer's plugin is switched off, so hosts are told nothing of it."
            raise Dropped(_STEP, text, self._trace.thing("port", port))
        self._row = self._tx.load(resource, id := port["work_id"])
        self._ports = {each["id"]: each for each in ports_of(self._tx, id)}
        self._vips = self._tx.find(vips, pool_id=id) if self._is_v1 else []
        self.thing = _by_status(self._trace.thing(resource, self._row), self._row, *self._vips)
        wanted = self._trace.wanted(list(self._ports.values()), (*pools.VALUES, *octavia.VALUES, Relay), self._values())
        self._plan: Balancer = (pools if self._is_v1 else octavia).plan(wanted, Wiring(wanted))[id]
        self.own_addresses = {ip["ip_address"] for each in self._ports.values() for ip in each["fixed_ips"]}

    def _values(self) -> Iterator[Value]:
        trace, id = self._trace, self._row["id"]
        if not self._is_v1:
            yield from trace.values(LoadBalancer, id)
            return
        yield from trace.values(Pool, id)
        for vip in self._vips:
            yield from trace.values(Vip, vip["id"])
        for member in self._tx.find(members, pool_id=id):
            yield from trace.values(PoolMember, member["id"], "member")

    def route(self, packet: Packet) -> Departure:
        for way in ways_to(self._plan.interfaces, packet.destination, packet.source):
            return Departure(self._ports[way.interface.attachment.port.id], packet, way.nexthop or packet.destination)
        raise self._without_route(packet.destination)

    def serve(self, packet: Packet) -> None:
        frontend = self._frontend(packet)
        listener = self._part("listener", frontend.id)
        if frontend.allowed_cidrs and not is_in(packet.source, *frontend.allowed_cidrs):
            cidrs = "".join(f"--allowed-cidr {it} " for it in (*frontend.allowed_cidrs, ip_network(packet.source)))
            command = f"openstack loadbalancer listener set {cidrs}{listener.id}"
            text = f"{packet.source} is in none of the allowed_cidrs of {listener}."
            raise Dropped(_STEP, text, listener, [command] * listener.is_yours)
        self._trace.passes(_STEP, f"Port {packet.port} is served by {listener}.", self.thing)
        if frontend.policies:
            self._trace.warn(f"The L7 policies of {listener} may refuse a request, or send it to another pool.")
        if not frontend.backend_ids:
            if frontend.policies:
                return
            command = f"openstack loadbalancer listener set --default-pool POOL {listener.id}"
            raise Dropped(_STEP, f"There is no pool behind {listener}.", listener, [command] * listener.is_yours)
        backend = next(each for each in self._plan.backends if each.id == frontend.backend_ids[0])
        if not (usable := [each for each in backend.members if each.weight]):
            pool = self._part("loadbalancer_pool", backend.id)
            raise Dropped(_STEP, f"No member of {pool} is enabled and has a weight, or the pool is disabled.", pool)
        self._call_one_of(usable)

    def _frontend(self, packet: Packet) -> Frontend:
        if packet.protocol == "tcp" and packet.destination in self._plan.addresses:
            for frontend in (each for each in self._plan.frontends if each.port == packet.port):
                return frontend
        it = self.thing
        if not self._row["admin_state_up"]:
            command = f"openstack loadbalancer set --enable {it.id}"
            commands = [command] * (it.is_yours and not self._is_v1)
            raise Dropped(_STEP, f"Nothing is served by {it}, which is disabled.", it, commands)
        ports = ", ".join(map(str, sorted(self._plan.ports)))
        text = f"Nothing listens on {packet.protocol} port {packet.port} of {it}. "
        text += f"Its VIP serves tcp {ports}." if ports else "It has no listener that is enabled."
        command = f"openstack loadbalancer listener create --protocol TCP --protocol-port {packet.port} {it.id}"
        raise Dropped(_STEP, text, it, [command] * (it.is_yours and not self._is_v1 and packet.protocol == "tcp"))

    def _call_one_of(self, usable: list[Member]) -> None:
        """The hops are those to the first member that works, or else to the first of all."""
        failing = self._failing()
        chosen = sorted(usable, key=lambda it: (it.id in failing, it.is_backup))[:_MOST_MEMBERS]
        if len(usable) > len(chosen):
            self._trace.warn(f"Only {len(chosen)} of the pool's {len(usable)} members were traced.")
        causes = {each.id: self._obstacle(each) or failing.get(each.id) for each in chosen}
        member = next((each for each in chosen if not causes[each.id]), chosen[0])
        for other in (each for each in chosen if causes[each.id] and each is not member):
            self._trace.warn(f"Nothing gets through to {self._member(other)}. {causes[other.id]}")
        it = self._member(member)
        self._trace.passes(_STEP, f"A connection of its own goes on to {it}.", it)
        self._trace.call(self._departure(member))
        if member.id in failing:
            raise Dropped(_STEP, f"The way to {it} is open, but it is out of its pool. {failing[member.id]}", it)

    def _obstacle(self, member: Member) -> str | None:
        try:
            dropped = self._trace.try_call(self._departure(member))
        except Dropped as no_route:
            return str(no_route)
        return str(dropped) if dropped else None

    def _departure(self, member: Member) -> Departure:
        for way in ways_to(self._plan.interfaces, member.address):
            attachment, hop = way.interface.attachment, way.nexthop or member.address
            own = (ip for ip in attachment.port.fixed_ips if (":" in ip.ip_address) == (":" in hop))
            near = sorted(own, key=lambda ip: not is_in(hop, attachment.subnets[ip.subnet_id].cidr))
            for ip in near:
                packet = Packet("tcp", ip.ip_address, member.address, _SOURCE_PORT, member.port)
                return Departure(self._ports[attachment.port.id], packet, hop)
        raise self._without_route(member.address)

    def _failing(self) -> dict[str, str]:
        """By member, what its health check has found."""
        if not self._is_v1:
            return convert(self._row["findings"], Findings).failures
        own = self._tx.find(members, pool_id=self._row["id"])
        return {it["id"]: text for it in own if "health check" in (text := it["status_description"] or "")}

    def _without_route(self, address: str) -> Dropped:
        text = (
            f"There is no route from {self.thing} to {address}, as none of its subnets has a gateway that leads there."
        )
        return Dropped("route", text, self.thing)

    def _part(self, resource: str, id: str) -> Thing:
        """In v1 the pool is all of them."""
        return self.thing if self._is_v1 else self._trace.thing(resource, self._tx.load(resource, id))

    def _member(self, member: Member) -> Thing:
        resource = "member" if self._is_v1 else "loadbalancer_member"
        title = f"the member at {member.address}, port {member.port}"
        row = self._tx.load(resource, member.id)
        return _by_status(self._trace.thing(resource, row, title), row if self._is_v1 else self._row)


def _by_status(it: Thing, *rows: Row) -> Thing:
    """Each is pending from a change that its host needs until the host's report, so no time is asked."""
    statuses = (row.get("provisioning_status") or row["status"] for row in rows)
    return replace(it, changed_at=None, is_pending=any(each.startswith("PENDING") for each in statuses))


def plugin(settings: Settings) -> ServicePlugin:
    """One of its own, since either API's may be switched off."""
    return ServicePlugin("load_balancing", tracers=(BalancerTracer,))
