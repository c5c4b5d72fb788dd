"""The names that each network's guests may know. No I/O."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from ipaddress import IPv4Address, IPv6Address
from typing import Any, TypedDict

from netmuster.services.dns.names import generated_label


class Zone(TypedDict):
    domain: str
    project_id: str
    addresses: Mapping[str, Sequence[str]]  # By id.
    labels: Mapping[str, str]  # Likewise.


class Router(TypedDict):
    network_ids: Sequence[str]


class View(TypedDict):
    network_id: str
    project_id: str
    router_ids: Sequence[str]
    fleets_domain: str
    servers: Sequence[str]
    uses_hosts_resolvers: bool


def key_of(kind: type, id: str) -> str:
    return f"{kind.__name__.lower()}/{id}"


class _Index:
    def __init__(self, zone: Zone) -> None:
        self.project_id, self.suffix = zone["project_id"], zone["domain"] and f".{zone['domain']}"
        self.addresses = defaultdict[str, list[str]](list)  # By label.
        self.labels: dict[str, str] = {}  # By address.
        for id, addresses in zone["addresses"].items():
            for address in addresses:
                own = [it for it in (zone["labels"].get(id), self.suffix and generated_label(address)) if it]
                for label in own:
                    self.addresses[label].append(address)
                    self.labels.setdefault(address, label)


class Directory:
    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self._indexes: dict[str, _Index] = {}  # Made when first needed, as most changes come before any question.

    def put(self, key: str, value: object) -> None:
        self._indexes.pop(key, None)
        if value is None:
            self.values.pop(key, None)
        else:
            self.values[key] = value

    def addresses_of(self, view: View, name: str) -> list[str]:
        """From the first zone that has it. A name with no dot is looked for under each one's domain."""
        for index in self._seen(view):
            is_inside = name.endswith(index.suffix) or "." not in name
            if is_inside and (found := index.addresses.get(name.removesuffix(index.suffix))):
                return found
        return []

    def name_of(self, view: View, address: IPv4Address | IPv6Address) -> str | None:
        found = ((index.labels.get(str(address)), index.suffix) for index in self._seen(view))
        return next((label + suffix for label, suffix in found if label), None)

    def _seen(self, view: View) -> Iterator[_Index]:
        """Its own network first, and other projects' last, so that nobody else can shadow a name of the project's."""
        yield from self._indexes_of([view["network_id"], view["project_id"]])
        routers = filter(None, (self.values.get(key_of(Router, id)) for id in view["router_ids"]))
        routed = self._indexes_of([id for router in routers for id in router["network_ids"]])
        yield from sorted(routed, key=lambda index: index.project_id != view["project_id"])

    def _indexes_of(self, zone_ids: Sequence[str]) -> Iterator[_Index]:
        for key in (key for id in zone_ids if (key := key_of(Zone, id)) in self.values):
            if key not in self._indexes:
                self._indexes[key] = _Index(self.values[key])
            yield self._indexes[key]
