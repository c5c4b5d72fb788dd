"""Every setting, by INI section. The server and the agent share one schema, so one file can serve both."""

import re
import socket
from ipaddress import IPv4Address
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, IPvAnyAddress, model_validator

from netmuster.model.wanted import TunnelProtocol

LAST_VLAN = 4094


def _split(value: object) -> object:
    if not isinstance(value, str):
        return value
    return tuple(item.strip() for item in value.split(",") if item.strip())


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
CommaSeparated = BeforeValidator(_split)
Mappings = Annotated[dict[str, str], BeforeValidator(_mappings)]
Seconds = Annotated[float, Field(gt=0, le=10**8)]
Label = Annotated[str, Field(min_length=1, max_length=255, pattern=r"^[^\x00-\x1f]*$")]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @classmethod
    def lists(cls) -> set[str]:
        return {key for key, field in cls.model_fields.items() if CommaSeparated in field.metadata}


class Default(Section):
    host: Label = Field(default_factory=socket.gethostname)
    debug: bool = False
    service_plugins: Annotated[tuple[str, ...] | None, CommaSeparated] = None
    agent_down_time: Seconds = 5
    report_interval: Seconds = 1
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


class LinuxBridge(Section):
    physical_interface_mappings: Mappings = Field(default_factory=dict)
    bridge_mappings: Mappings = Field(default_factory=dict)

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


class Settings(Section):
    default: Default = Field(default_factory=Default)
    database: Database = Field(default_factory=Database)
    midonet: Midonet = Field(default_factory=Midonet)
    token: Token = Field(default_factory=Token)
    ml2_type_vxlan: VxlanSegments = Field(default_factory=VxlanSegments)
    ml2_type_vlan: VlanSegments = Field(default_factory=VlanSegments)
    agent: Agent = Field(default_factory=Agent)
    linux_bridge: LinuxBridge = Field(default_factory=LinuxBridge)
    vxlan: Vxlan = Field(default_factory=Vxlan)
