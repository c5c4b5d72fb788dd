"""Keeps the host's metadata proxy listening in the namespaces of routers and DHCP."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from netmuster.extensions import Confinement, HostBuilder, Machine, Settings, WantedState
from netmuster.services.dhcp.model import DhcpAddition
from netmuster.services.metadata.agent.plan import TABLE, Callers, Door, configured_service, plan_doors
from netmuster.services.metadata.agent.proxy.server import Caller, Entrance, Upstream
from netmuster.services.metadata.model import Instance, MetadataService, sign
from netmuster.services.metadata.settings import Upstream as UpstreamSettings

_MODULE = "netmuster.services.metadata.agent.proxy.server"
_LABEL = "lo:metadata"


class Proxies(HostBuilder[Door | Callers]):
    """A door goes by its namespace's name, and callers by their subnet's id."""

    noun = "metadata proxy"
    consumes = (MetadataService, Instance, Confinement)
    follows_roles = True

    def __init__(self, machine: Machine, settings: Settings) -> None:
        super().__init__(machine, settings)
        self._own = settings.section("DEFAULT", UpstreamSettings)
        self._proxy = machine.shared_daemon("metadata", _MODULE)
        self._addresses: dict[str, str] = {}  # By namespace, the one that this run has given it.

    def plan(self, wanted: WantedState) -> Mapping[str, Door | Callers]:
        doors = plan_doors(wanted, service) if (service := configured_service(wanted, self.settings)) else []
        callers = {id: its for door in doors for id, (_, its) in door.subnets.items()}
        return callers | {door.namespace: door for door in doors}

    def contribute(self, specs: Mapping[str, Door | Callers]) -> Iterator[DhcpAddition]:
        return (spec.addition for spec in specs.values() if isinstance(spec, Door) and spec.addition)

    def found(self) -> Iterable[str]:
        return self._proxy.held()

    def suspects(self) -> None:
        self._proxy.check()

    def ensure(self, id: str, spec: Door | Callers) -> None:
        if not isinstance(spec, Door):
            self._proxy.keep(id, {address: self._caller(instance) for address, instance in spec.items()})
            return
        service, namespace = spec.service, self.machine.namespace(id)
        if not namespace.exists:
            return
        namespace.keep_table(TABLE, spec.rules())
        self._set_address(id, service.address)
        ca_file = self._own.auth_ca_cert
        upstream = Upstream(
            host=service.host,
            port=service.port,
            is_tls=service.protocol == "https",
            ca=ca_file.read_text() if ca_file and service.protocol == "https" else None,
        )
        self._proxy.keep(id, Entrance(subnet_ids=list(spec.subnets), upstream=upstream), spec.listeners)

    def is_intact(self, id: str, spec: Door | Callers) -> bool:
        if isinstance(spec, Door):
            return self._proxy.holds(id, spec.listeners) or not self.machine.namespace(id).exists
        return self._proxy.holds(id)

    def remove(self, ids: Collection[str]) -> None:
        for id in self.machine.namespaces("").intersection(ids):
            if (namespace := self.machine.namespace(id)).exists:
                self._set_address(id, None)
                namespace.keep_table(TABLE, None)
        for id in ids:
            self._addresses.pop(id, None)
        self._proxy.drop(ids)

    def _set_address(self, namespace: str, address: str | None) -> None:
        commands = [f"address flush dev lo label {_LABEL}"] * (self._addresses.get(namespace, "") != address)
        commands += [f"address replace {address}/32 dev lo label {_LABEL}"] if address else []
        self.machine.namespace(namespace).run("ip", "-4", "-batch", "-", input="\n".join(commands) + "\n")
        self._addresses[namespace] = address or ""

    def _caller(self, instance: Instance) -> Caller:
        secret = self._own.metadata_proxy_shared_secret
        signature = sign(secret, instance.device_id) if secret else instance.signature
        return Caller(instance_id=instance.device_id, project_id=instance.project_id, signature=signature)
