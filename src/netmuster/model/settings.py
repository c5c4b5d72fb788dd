"""Every setting, by INI section. The server and the agent share one schema, so one file can serve both."""

import re
import socket
from collections.abc import Mapping
from ipaddress import IPv4Address
from typing import Annotated, Self, cast

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    IPvAnyAddress,
    PrivateAttr,
    model_validator,
)

from netmuster.model.sections import CommaSeparated, Line, S, Section, read_section
from netmuster.model.wanted import TunnelProtocol

LAST_VLAN = 4094
TUNNELLED = "rp_tunnelled"  # Stands for the tunnels where a device is named.


def _mappings(value: object) -> object:
    if not isinstance(value, str):
        return value
    mappings: dict[str, str] = {}
    for item in filter(str.strip, value.split(",")):
        match = re.fullmatch(r"\s*([^:\s]+)\s*:\s*([\w.-]{1,15})\s*", item)
        if not match:
            raise ValueError("expected PHYSICAL_NETWORK:DEVICE pairs, separated by commas")
        if match[1] in mappings or match[2] in mappings.values():
            raise ValueError("each physical network and each device may be named once")
        mappings[match[1]] = match[2]
    return mappings


def _by_name(form: str, *keys: str) -> BeforeValidator:
    """Reads NAME:VALUE items, separated by commas. With `keys`, each name has that many values."""

    def read(value: object) -> object:
        if not isinstance(value, str):
            return value
        items = [[part.strip() for part in item.split(":")] for item in value.split(",") if item.strip()]
        if any(len(parts) != 1 + (len(keys) or 1) for parts in items) or len({it[0] for it in items}) < len(items):
            raise ValueError(f"expected {form} items, separated by commas, with each name once")
        if not keys:
            return dict(items)
        return {name: {key: it for key, it in zip(keys, values, strict=True) if it} for name, *values in items}

    return BeforeValidator(read)


def _segment_range(text: str) -> str:
    match = re.fullmatch(r"(\d+):(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]) < 2**24:
        raise ValueError("expected FIRST:LAST ranges within 1:16777215, separated by commas")
    return text


def _vlan_range(text: str) -> str:
    match = re.fullmatch(r"[^:\s]+(?::(\d+):(\d+))?", text)
    if not match or (match[1] and not 1 <= int(match[1]) <= int(match[2]) <= LAST_VLAN):
        raise ValueError(f"expected PHYSICAL_NETWORK:FIRST:LAST ranges within 1:{LAST_VLAN}, separated by commas")
    return text


Lowered = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
Mappings = Annotated[dict[str, str], BeforeValidator(_mappings)]
Seconds = Annotated[float, Field(gt=0, le=10**8)]
Label = Annotated[str, Field(min_length=1, max_length=255, pattern=r"^[^\x00-\x1f]*$")]


class Default(Section):
    host: Label = Field(default_factory=socket.gethostname)
    debug: bool = False
    service_plugins: Annotated[tuple[str, ...] | None, CommaSeparated] = None
    agent_down_time: Seconds = 5
    report_interval: Seconds = 1
    allow_automatic_l3agent_failover: bool = True
    allow_automatic_dhcp_failover: bool = True
    allow_automatic_lbaas_agent_failover: bool = True
    silent_host_time: Seconds = 30
    event_retention_days: float = Field(default=30, gt=0, le=10**5)
    dhcp_agents_per_network: int = Field(default=1, ge=1, le=100)
    dhcp_lease_duration: int = Field(default=86400, ge=120, lt=2**31)
    dns_domain: str = Field(default="openstacklocal", pattern=r"^[A-Za-z0-9][A-Za-z0-9.-]*$")
    dnsmasq_dns_servers: Annotated[tuple[IPvAnyAddress, ...], CommaSeparated] = ()
    global_physnet_mtu: int = Field(default=1500, ge=576, le=65535)
    journal_length: int = Field(default=1000, ge=1, le=10**9)

    @model_validator(mode="after")
    def _leave_room_for_a_late_beat(self) -> Self:
        if self.agent_down_time < 2 * self.report_interval:
            raise ValueError("agent_down_time must be at least twice report_interval")
        return self


class Database(Section):
    connection: str | None = Field(default=None, pattern=r"^sqlite:///[^:?][^?]*$", description="sqlite:///PATH")


class Midonet(Section):
    tunnel_protocol: Annotated[TunnelProtocol, Lowered] = "vxlan"


class Token(Section):
    expiration: Seconds = 3600


class VxlanSegments(Section):
    vni_ranges: Annotated[
        tuple[Annotated[str, AfterValidator(_segment_range)], ...], CommaSeparated, Field(min_length=1)
    ] = ("1:16777215",)


class VlanSegments(Section):
    # Neutron's files may also hold a bare name, which allows that physical network. Here all are allowed.
    network_vlan_ranges: Annotated[tuple[Annotated[str, AfterValidator(_vlan_range)], ...], CommaSeparated] = ()


class Agent(Section):
    availability_zone: Label = "nova"
    report_interval: Seconds | None = None
    extensions: Annotated[tuple[str, ...] | None, CommaSeparated] = None


class Bandwidth(BaseModel):
    egress: int | None = Field(default=None, ge=0, lt=2**31)
    ingress: int | None = Field(default=None, ge=0, lt=2**31)


class InventoryDefaults(BaseModel, extra="forbid"):
    allocation_ratio: float = Field(default=1.0, gt=0, le=10**6)
    min_unit: int = Field(default=1, ge=1, lt=2**31)
    max_unit: int | None = Field(default=None, ge=1, lt=2**31)
    step_size: int = Field(default=1, ge=1, lt=2**31)
    reserved: int = Field(default=0, ge=0, lt=2**31)


class LinuxBridge(Section):
    physical_interface_mappings: Mappings = Field(default_factory=dict)
    bridge_mappings: Mappings = Field(default_factory=dict)
    resource_provider_bandwidths: Annotated[
        dict[str, Bandwidth], _by_name("DEVICE:EGRESS:INGRESS", "egress", "ingress")
    ] = Field(default_factory=dict)
    resource_provider_hypervisors: Annotated[dict[str, Label], _by_name("DEVICE:NAME")] = Field(default_factory=dict)
    resource_provider_inventory_defaults: Annotated[InventoryDefaults, _by_name("KEY:VALUE")] = InventoryDefaults()

    @model_validator(mode="after")
    def _offer_only_what_is_mapped(self) -> Self:
        mapped = {TUNNELLED, *self.physical_interface_mappings.values(), *self.bridge_mappings.values()}
        for key in ("resource_provider_bandwidths", "resource_provider_hypervisors"):
            if unmapped := getattr(self, key).keys() - mapped:
                choices = ", ".join(sorted(mapped))
                raise ValueError(f"{key} names {min(unmapped)}, which is in no mapping. Choose from {choices}")
        return self

    @model_validator(mode="after")
    def _map_each_network_once(self) -> Self:
        if twice := self.physical_interface_mappings.keys() & self.bridge_mappings.keys():
            raise ValueError(f"{min(twice)} is in both physical_interface_mappings and bridge_mappings; keep one")
        return self

    @property
    def physical_networks(self) -> tuple[str, ...]:
        return tuple(sorted(self.physical_interface_mappings | self.bridge_mappings))


class Vxlan(Section):
    local_ip: IPv4Address | None = None


class ServiceAccount(Section):
    """How to call another OpenStack service. Any further key is an option of the keystoneauth plugin."""

    model_config = ConfigDict(extra="allow")

    auth_type: str | None = None
    cafile: str | None = None
    certfile: str | None = None
    keyfile: str | None = None
    insecure: bool = False
    timeout: Seconds = 10
    region_name: str | None = None


class Placement(ServiceAccount):
    valid_interfaces: Annotated[tuple[str, ...], CommaSeparated] = ("internal", "public")
    endpoint_override: str | None = None
    create_root_provider: bool = False

    @property
    def target(self) -> str:
        """Tells one Placement from another. It is empty if there is none."""
        given = self.model_extra or {}
        places = given.get("endpoint"), given.get("auth_url"), self.endpoint_override, self.region_name, self.auth_type
        return " ".join(filter(None, places))


class Notifications(Section):
    """Part of the section of each plugin that publishes objects."""

    notification_drivers: Annotated[tuple[str, ...], CommaSeparated, Field(min_length=1)] = ("message_queue",)


class Settings(Section):
    _lines: dict[tuple[str, str], Line] = PrivateAttr(default_factory=dict)
    _read: set[tuple[str, str]] = PrivateAttr(default_factory=set)

    default: Default = Field(default_factory=Default)
    database: Database = Field(default_factory=Database)
    midonet: Midonet = Field(default_factory=Midonet)
    placement: Placement = Field(default_factory=Placement)
    token: Token = Field(default_factory=Token)
    ml2_type_vxlan: VxlanSegments = Field(default_factory=VxlanSegments)
    ml2_type_vlan: VlanSegments = Field(default_factory=VlanSegments)
    agent: Agent = Field(default_factory=Agent)
    linux_bridge: LinuxBridge = Field(default_factory=LinuxBridge)
    vxlan: Vxlan = Field(default_factory=Vxlan)

    @classmethod
    def from_lines(cls, lines: Mapping[tuple[str, str], Line]) -> Self:
        """By section, in lower case, and key."""
        blank = cls()
        blank._lines = dict(lines)
        schemas = {name: cast(type[Section], field.annotation) for name, field in cls.model_fields.items()}
        sections = {name: blank.section(name, schema) for name, schema in schemas.items()}
        return blank.model_copy(update=sections)

    def section(self, name: str, schema: type[S]) -> S:
        """A plugin's or an extension's own section. A bad value raises, naming its file and key."""
        given = {
            key: line for (section, key), line in self._lines.items() if section == name.lower() and schema.takes(key)
        }
        self._read.update((name.lower(), key) for key in given)
        return read_section(schema, given)

    def origin(self, section: str, key: str) -> str:
        """For an error message: the setting, with the file that it came from."""
        return str(self._lines.get((section.lower(), key), f"[{section}] {key}"))

    def unread(self) -> list[Line]:
        return [line for place, line in self._lines.items() if place not in self._read]
