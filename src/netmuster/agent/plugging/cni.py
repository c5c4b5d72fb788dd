"""CNI's verbs. `netmuster-cni` only carries them here."""

import threading
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from netmuster.agent.linux import netns
from netmuster.agent.linux.devices import Device, read_devices
from netmuster.agent.linux.guest_devices import veth_name
from netmuster.agent.plugging import cni_messages as messages
from netmuster.agent.plugging import containers
from netmuster.agent.plugging.cni_messages import CniError, Request
from netmuster.agent.plugging.ports import OF_A_NAMESPACE, Ports
from netmuster.agent.plugging.server import Refused
from netmuster.model.errors import NetmusterError, brief
from netmuster.model.link import NOT_A_MEMBER

Reply = tuple[bool, bytes]  # Whether it worked, and what to print.

_ADD_SECONDS = 45  # A bridge of the operator's with spanning tree takes 30.
_SPREAD_SECONDS = 10
_CONFIG_FAULTS = ("NetworkNotFound", "SecurityGroupNotFound", "InvalidInput", "HTTPBadRequest")


class Cni:
    def __init__(self, ports: Ports, devices: Callable[[], Iterable[Device]]) -> None:
        self._ports, self._devices = ports, devices
        self._turns = threading.Semaphore(4)  # At the kernel, which the agent's own work needs too.

    def answer(self, environment: dict[str, str], text: bytes, namespace: Path | None) -> Reply:
        def run() -> object:
            request = Request.read(environment, text)
            if request.verb in ("ADD", "CHECK"):
                return (self._add if request.verb == "ADD" else self._check)(request, _guests(request, namespace))
            return {"DEL": self._delete, "GC": self._delete, "STATUS": self._status}[request.verb](request)

        return _replying(run, text)

    def _add(self, request: Request, namespace: Path) -> object:
        request.check_all_is_honoured()
        if containers.has_interface(namespace, request.interface):
            raise CniError(messages.FAILED, f"The container has an interface named {request.interface} already.")
        config, pod = request.config, [request.arguments.get(f"K8S_POD_{key}") for key in ("NAMESPACE", "NAME")]
        name = "/".join(dict.fromkeys(filter(None, pod)))[:255] or request.container_id[:12]
        values = {"network": config.network, "security_groups": config.security_groups, "name": name}
        wiring, spread = self._ports.make(values | {"device_owner": OF_A_NAMESPACE, "guest": request.container_id})
        outer = veth_name(wiring.id)
        try:
            with self._turns:
                containers.plug(wiring, namespace, request.interface, _key(request))
            self._ports.await_active(wiring.id, _ADD_SECONDS)
            containers.await_carrier(outer, namespace, request.interface)
        except BaseException:
            containers.unplug(outer)
            self._ports.give_back([wiring.id])
            raise
        spread.wait(_SPREAD_SECONDS)
        return request.result(wiring, outer)

    def _delete(self, request: Request) -> None:
        with self._turns:
            port_ids = _unplug(request, self._devices())
        self._ports.give_back(port_ids)

    def _check(self, request: Request, namespace: Path) -> None:
        """Later plug-ins may have changed the MAC, the MTU and the routes."""
        if (previous := request.config.previous) is None:
            raise CniError(messages.BAD_CONFIG, "CHECK needs prevResult.")
        port_id = next((id for key, id in containers.attachments(self._devices()).values() if key == _key(request)), "")
        with netns.inside(namespace):
            inner = read_devices().get(request.interface)
        if not (port_id and inner):
            raise NetmusterError(f"The container has no {request.interface} on this network.")
        own = [n for n, it in enumerate(previous.interfaces) if it.get("name") == inner.name and it.get("sandbox")]
        for address in (ip.get("address") for ip in previous.ips if ip.get("interface") in own):
            if address not in inner.addresses:
                raise NetmusterError(f"{inner.name} has lost the address {address}.")
        if not (inner.is_up and inner.has_carrier):
            raise NetmusterError(f"{inner.name} is down.")
        if (status := self._ports.status(port_id)) and status.state != "ACTIVE":
            raise NetmusterError(f"Port {port_id} is {status.state}. {status.reason}")

    def _status(self, request: Request) -> None:
        try:
            self._ports.check({"network": request.config.network, "security_groups": request.config.security_groups})
        except Refused as error:
            code = messages.CUT_OFF if error.refusal.type == NOT_A_MEMBER else messages.UNAVAILABLE
            raise CniError(code, str(error)) from None


def answer_without_agent(environment: dict[str, str], text: bytes, cause: OSError) -> Reply:
    """In the plug-in's own process. The agent deletes the ports of what is unplugged here once it is back."""

    def run() -> None:
        request = Request.read(environment, text)
        if isinstance(cause, PermissionError):
            raise CniError(messages.FAILED, "Only root may speak to the netmuster agent.")
        if request.verb not in ("DEL", "GC"):
            code = messages.UNAVAILABLE if request.verb == "STATUS" else messages.TRY_AGAIN
            raise CniError(code, f"The netmuster agent of this host does not answer: {cause.strerror or cause}.")
        _unplug(request, read_devices().values())

    return _replying(run, text)


def _replying(run: Callable[[], object], text: bytes) -> Reply:
    try:
        result = run()
    except CniError as error:
        return False, messages.failure(error, text)
    except (NetmusterError, OSError) as error:
        return False, messages.failure(CniError(_code_of(error), brief(str(error))), text)
    return True, b"" if result is None else msgspec.json.encode(result)


def _code_of(error: Exception) -> int:
    if isinstance(error, Refused) and error.refusal.is_passing:
        return messages.TRY_AGAIN
    return (
        messages.BAD_CONFIG if isinstance(error, Refused) and error.refusal.type in _CONFIG_FAULTS else messages.FAILED
    )


def _guests(request: Request, namespace: Path | None) -> Path:
    try:
        if namespace is None or namespace.samefile("/proc/thread-self/ns/net"):
            raise OSError
        with netns.inside(namespace):
            return namespace
    except OSError:
        raise CniError(
            messages.BAD_ENVIRONMENT, f"CNI_NETNS, {request.sandbox}, is no container's namespace."
        ) from None


def _key(request: Request) -> str:
    return containers.attachment_key(request.config.name, request.container_id, request.interface)


def _unplug(request: Request, devices: Iterable[Device]) -> list[str]:
    """The veths that a DEL names, or that a GC does not. Returns their ports."""
    is_doomed = _key(request).__eq__ if request.verb == "DEL" else _not_among_the_valid(request)
    doomed = {device.name: id for device, (key, id) in containers.attachments(devices).items() if is_doomed(key)}
    for name in doomed:
        containers.unplug(name)
    return list(doomed.values())


def _not_among_the_valid(request: Request) -> Callable[[str], bool]:
    name, valid = request.config.name, request.config.valid
    if valid is msgspec.UNSET:
        raise CniError(messages.BAD_CONFIG, "GC needs cni.dev/valid-attachments.")
    kept = {containers.attachment_key(name, each.container_id, each.ifname) for each in valid or ()}
    return lambda key: key.startswith(containers.network_key(name)) and key not in kept
