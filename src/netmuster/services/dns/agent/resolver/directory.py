"""The names that each network's guests may know. No I/O."""

from collections.abc import Iterator, Mapping, Sequence
from ipaddress import IPv4Address, IPv6Address
from typing import Any, NamedTuple, TypedDict

from netmuster.services.dns.names import generated_label


class Zone(TypedDict):
    domain: str
    addresses: Mapping[str, Sequence[str]]  # By id.
    labels: Mapping[str, tuple[str, str]]  # Likewise, each with its project.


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


class _Holder(NamedTuple):
    project_id: str | None  # None for a generated name, which nobody has chosen.
    addresses: list[str]


class _Index:
    def __init__(self, zone: Zone) -> None:
        self.suffix = zone["domain"] and f".{zone['domain']}"
        self.holders: dict[str, _Holder] = {}  # By label.
        self.labels: dict[str, str] = {}  # By address.
        for id, addresses in zone["addresses"].items():
            for address in addresses:
                if id in zone["labels"]:
                    self._add(address, *zone["labels"][id])
                if self.suffix:
                    self._add(address, generated_label(address), None)

    def _add(self, address: str, label: str, project_id: str | None) -> None:
        self.holders.setdefault(label, _Holder(project_id, [])).addresses.append(address)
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
        """The nearest that the network's own project holds, or else the nearest. One with no dot is in any domain."""
        inside = (index for index in self._seen(view) if name.endswith(index.suffix) or "." not in name)
        holders = filter(None, (index.holders.get(name.removesuffix(index.suffix)) for index in inside))
        ranked = sorted(holders, key=lambda holder: holder.project_id not in (view["project_id"], None))
        return ranked[0].addresses if ranked else []

    def name_of(self, view: View, address: IPv4Address | IPv6Address) -> str | None:
        found = ((index.labels.get(str(address)), index.suffix) for index in self._seen(view))
        return next((label + suffix for label, suffix in found if label), None)

    def _seen(self, view: View) -> Iterator[_Index]:
        routers = filter(None, (self.values.get(key_of(Router, id)) for id in view["router_ids"]))
        routed = (id for router in routers for id in router["network_ids"])
        return self._indexes_of([view["network_id"], view["project_id"], *routed])

    def _indexes_of(self, zone_ids: Sequence[str]) -> Iterator[_Index]:
        for key in (key for id in zone_ids if (key := key_of(Zone, id)) in self.values):
            if key not in self._indexes:
                self._indexes[key] = _Index(self.values[key])
            yield self._indexes[key]
