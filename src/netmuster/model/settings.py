"""Every setting, by INI section. The server and the agent share one schema, so one file can serve both."""

import re
import socket
from collections.abc import Mapping
from dataclasses import replace
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Literal, Self, cast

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

from netmuster.model.errors import NetmusterError
from netmuster.model.sections import HIDDEN, CommaSeparated, Line, S, Section, read_section
from netmuster.model.settings_slips import misplaced, near_miss, restriction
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
    """Host: its name in the API. By default, the machine's host name."""
    debug: bool = False
    """Log more, such as every GET."""
    use_json: bool = False
    """Log one JSON object a line."""
    auth_strategy: Annotated[Literal["builtin", "keystone"], Lowered] = "builtin"
    """Server: builtin keeps users and projects itself. keystone has [keystone_authtoken] vouch for tokens."""
    service_plugins: Annotated[tuple[str, ...] | None, CommaSeparated, Field(examples=["firewall, lbaas, qos"])] = None
    """Server: the plugins to load, of firewall, lbaas, qos and any that you install. Routers are always on. If this is
    left out, all the built-in ones."""
    agent_down_time: Seconds = 5
    """Server: seconds of silence after which a host is not alive."""
    report_interval: Seconds = 1
    """Server: seconds between heartbeats, at most half of agent_down_time. Hosts are told it."""
    allow_automatic_l3agent_failover: bool = True
    """Server: with false, routers have no standbys, and only a fence, an eviction or a drain moves them."""
    allow_automatic_dhcp_failover: bool = True
    """Server: the same for DHCP."""
    allow_automatic_lbaas_agent_failover: bool = True
    """Server: the same for pools."""
    silent_host_time: Seconds = 30
    """Server: seconds for which a host that is not alive, but was not seen to fail, keeps its work."""
    event_retention_days: float = Field(default=30, gt=0, le=10**5)
    """Server: how long events are kept."""
    dhcp_agents_per_network: int = Field(default=1, ge=1, le=100)
    """Server: DHCP replicas. Raising it adds replicas at the next start; lowering it removes none."""
    dhcp_lease_duration: int = Field(default=86400, ge=120, lt=2**31)
    """Host: seconds, at least 120."""
    dns_domain: str = Field(default="openstacklocal", pattern=r"^[A-Za-z0-9][A-Za-z0-9.-]*$")
    """Host: the domain of the ports' names, such as host-10-1-0-3."""
    dnsmasq_dns_servers: Annotated[tuple[IPvAnyAddress, ...], CommaSeparated] = ()
    """Host: where dnsmasq sends other DNS queries."""
    global_physnet_mtu: int = Field(default=1500, ge=576, le=65535)
    """Server: the underlay's MTU. Overlay networks get 50 less."""
    journal_length: int = Field(default=1000, ge=1, le=10**9)
    """Server: how many consumed tasks to keep."""

    @model_validator(mode="after")
    def _leave_room_for_a_late_beat(self) -> Self:
        if self.agent_down_time < 2 * self.report_interval:
            raise ValueError("agent_down_time must be at least twice report_interval")
        return self


class Database(Section):
    connection: str | None = Field(
        default=None,
        pattern=r"^(sqlite:///[^:?][^?]*|postgres(ql)?(\+\w+)?://\S*)$",
        examples=["sqlite:///PATH", "postgresql://USER:PASSWORD@HOST/NAME"],
    )
    """Server: sqlite:///PATH, or postgresql://USER:PASSWORD@HOST/NAME for several servers. By default,
    netmuster.db in the state folder."""


class Midonet(Section):
    tunnel_protocol: Annotated[TunnelProtocol, Lowered] = "vxlan"
    """Server: vxlan or gre, for the whole fleet. It is applied at each start."""


class Token(Section):
    expiration: Seconds = 3600
    """Server: seconds for which a login lasts."""


class VxlanSegments(Section):
    vni_ranges: Annotated[
        tuple[Annotated[str, AfterValidator(_segment_range)], ...], CommaSeparated, Field(min_length=1)
    ] = ("1:16777215",)
    """Server: FIRST:LAST ranges of segments for new overlay networks."""


class VlanSegments(Section):
    network_vlan_ranges: Annotated[tuple[Annotated[str, AfterValidator(_vlan_range)], ...], CommaSeparated] = ()
    """Server: PHYSNET:FIRST:LAST ranges, for VLAN networks that are given no number."""


class Agent(Section):
    availability_zone: Label = "nova"
    """Host: its zone."""
    report_interval: Seconds | None = None
    """Host: by default, as the server says. At most half of the server's agent_down_time is used."""
    extensions: Annotated[tuple[str, ...] | None, CommaSeparated, Field(examples=["firewall, qos"])] = None
    """Host: the L2 and L3 extensions to load. If this is left out, all the built-in ones. It may be spelled
    extension_drivers, here or in DEFAULT, and fwaas_v2 means firewall."""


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
    """Host: PHYSNET:INTERFACE pairs. The interface must have no address."""
    bridge_mappings: Mappings = Field(default_factory=dict)
    """Host: PHYSNET:BRIDGE pairs, for bridges of your own."""
    resource_provider_bandwidths: Annotated[
        dict[str, Bandwidth], _by_name("DEVICE:EGRESS:INGRESS", "egress", "ingress")
    ] = Field(default_factory=dict)
    """Host: DEVICE:EGRESS:INGRESS in kbit/s, for Placement and minimums. rp_tunnelled stands for the overlay."""
    resource_provider_hypervisors: Annotated[dict[str, Label], _by_name("DEVICE:NAME")] = Field(default_factory=dict)
    """Host: DEVICE:NAME pairs, where Nova knows the host by another name."""
    resource_provider_inventory_defaults: Annotated[InventoryDefaults, _by_name("KEY:VALUE")] = InventoryDefaults()
    """Host: KEY:VALUE pairs for allocation_ratio, min_unit, max_unit, step_size and reserved."""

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
    def devices(self) -> dict[str, str]:
        """By physical network, its interface or bridge."""
        return self.physical_interface_mappings | self.bridge_mappings

    @property
    def physical_networks(self) -> tuple[str, ...]:
        return tuple(sorted(self.devices))


class Vxlan(Section):
    local_ip: IPv4Address | None = None
    """Host: the tunnel address that it proposes. By default, the one from which it reaches the server or, if that is
    loopback or IPv6, its first other IPv4 address."""


class ServiceAccount(Section):
    """How to call another OpenStack service. Any further key is an option of the keystoneauth plugin."""

    model_config = ConfigDict(extra="allow")

    auth_type: str | None = None
    """Server: a keystoneauth plugin, whose own keys go in this section too: password, or admin_token with token and
    endpoint."""
    cafile: str | None = None
    """The CA that signed the service's certificate."""
    certfile: str | None = None
    """A client certificate."""
    keyfile: str | None = None
    """Its key."""
    insecure: bool = False
    """Do not verify the service's certificate."""
    timeout: Seconds = 10
    """Seconds to wait for an answer."""
    region_name: str | None = None
    """Which region's endpoint to use."""

    @classmethod
    def shows(cls, line: Line) -> bool:
        is_plain = re.fullmatch(r"username|endpoint|\w+_(name|id|url|uri)", line.key)
        return super().shows(line) or (bool(is_plain) and not line.is_secret)


class Placement(ServiceAccount):
    valid_interfaces: Annotated[tuple[str, ...], CommaSeparated] = ("internal", "public")
    """Which of its endpoints to use, in order."""
    endpoint_override: str | None = None
    """A URL to use in place of the catalog's."""
    create_root_provider: bool = False
    """Make each host's root provider, where there is no Nova to do it."""

    @property
    def target(self) -> str:
        """Tells one Placement from another. It is empty if there is none."""
        given = self.model_extra or {}
        places = given.get("endpoint"), given.get("auth_url"), self.endpoint_override, self.region_name, self.auth_type
        return " ".join(filter(None, places))


class KeystoneAuthtoken(ServiceAccount):
    interface: Annotated[tuple[str, ...], CommaSeparated] = ("internal", "public")
    """Which of Keystone's endpoints to use, in order."""
    token_cache_time: float = Field(default=60, ge=0, le=3600)
    """Seconds for which an answer is kept, and so how long a revoked token may still work."""


class Ssl(Section):
    ca_file: Path | None = None
    """Server: your own CA. Hosts learn to trust it when they next connect, so set it before cert_file."""
    cert_file: Path | None = None
    """A certificate from that CA, with its chain. By default the server makes and renews its own."""
    key_file: Path | None = None
    """Its key, with no passphrase, unless that is in cert_file."""

    @model_validator(mode="after")
    def _come_together(self) -> Self:
        if (self.cert_file and not self.ca_file) or (self.key_file and not self.cert_file):
            raise ValueError("key_file needs cert_file, and cert_file needs ca_file, which hosts are to trust")
        return self


class Quotas(Section):
    default_quota: int = 100_000
    """Server: how many a project may have of anything that is not named below. -1 is no limit."""
    quota_network: int | None = None
    """Networks."""
    quota_subnet: int | None = None
    """Subnets."""
    quota_port: int = 1_000_000
    """Ports."""
    quota_router: int | None = None
    """Routers."""
    quota_floatingip: int | None = None
    """Floating IPs."""
    quota_firewall_group: int | None = None
    """Firewall groups."""
    quota_firewall_policy: int | None = None
    """Firewall policies."""
    quota_firewall_rule: int | None = None
    """Firewall rules."""
    quota_pool: int | None = None
    """Load balancers' pools."""
    quota_vip: int | None = None
    """Their VIPs."""
    quota_member: int | None = None
    """Their members."""
    quota_health_monitor: int | None = None
    """Their health monitors."""

    def of(self, resource: str) -> int:
        own: int | None = getattr(self, f"quota_{resource}", None)
        return self.default_quota if own is None else own


class Notifications(Section):
    """Part of the section of each plugin that publishes objects."""

    notification_drivers: Annotated[tuple[str, ...], CommaSeparated, Field(min_length=1)] = ("message_queue",)
    """Server: how this plugin's objects leave the server. log may be listed too."""


class Settings(Section):
    _lines: dict[tuple[str, str], Line] = PrivateAttr(default_factory=dict)
    _read: dict[tuple[str, str], type[Section]] = PrivateAttr(default_factory=dict)

    default: Default = Field(default_factory=Default)
    database: Database = Field(default_factory=Database)
    midonet: Midonet = Field(default_factory=Midonet)
    placement: Placement = Field(default_factory=Placement)
    keystone_authtoken: KeystoneAuthtoken = Field(default_factory=KeystoneAuthtoken)
    ssl: Ssl = Field(default_factory=Ssl)
    quotas: Quotas = Field(default_factory=Quotas)
    token: Token = Field(default_factory=Token)
    ml2_type_vxlan: VxlanSegments = Field(default_factory=VxlanSegments)
    ml2_type_vlan: VlanSegments = Field(default_factory=VlanSegments)
    agent: Agent = Field(default_factory=Agent)
    linux_bridge: LinuxBridge = Field(default_factory=LinuxBridge)
    vxlan: Vxlan = Field(default_factory=Vxlan)

    @classmethod
    def from_lines(cls, lines: Mapping[tuple[str, str], Line]) -> Self:
        """By section, in lower case, and key. The error has a line for each bad value."""
        blank = cls()
        blank._lines = dict(lines)
        sections, faults = {}, []
        for name, schema in cls.schemas().items():
            try:
                sections[name] = blank._section(name, schema)
            except NetmusterError as error:
                faults.append(str(error))
        faults += filter(None, (cls._slip(place, line) for place, line in lines.items()))
        if faults:
            raise NetmusterError("\n".join(faults))
        return blank.model_copy(update=sections)

    @classmethod
    def _slip(cls, place: tuple[str, str], line: Line) -> str | None:
        (section, key), schemas = place, cls.schemas()
        keys = {name: schema.model_fields.keys() for name, schema in schemas.items()}
        if line.holds_secret and section in schemas and schemas[section].shows(replace(line, value="")):
            return f"{line} seems to hold a password, which does not belong there. Give each setting its own line."
        if key in keys.get(section, ()):
            return None
        # Other programs' sections have keys named like ours, and many of Neutron's have those of an account.
        particular = {name: keys[name] for name in keys if not issubclass(schemas[name], ServiceAccount)}
        is_misplaced = section in schemas or (key == "connection" and not section.endswith("database"))
        return restriction(line) or near_miss(line, keys) or (misplaced(line, particular) if is_misplaced else None)

    @classmethod
    def schemas(cls) -> dict[str, type[Section]]:
        return {name: cast(type[Section], field.annotation) for name, field in cls.model_fields.items()}

    def given(self) -> dict[str, str]:
        """What the files set, without its secrets."""
        return {
            f"[{section}] {key}": line.value if schema.shows(line) else HIDDEN
            for (section, key), line in sorted(self._lines.items())
            if (schema := self._read.get((section, key)))
            and (key in schema.model_fields or schema.shows(line) or line.is_secret or not line.may_be_stray)
        }

    def section(self, name: str, schema: type[S]) -> S:
        """A plugin's or an extension's own section. A bad value or a near miss raises, naming its file and key."""
        section, keys = self._section(name, schema), {name.lower(): schema.model_fields.keys()}
        others = (line for line in self.unread() if line.section.lower() not in self.schemas().keys() - keys.keys())
        if faults := [fault for line in others if (fault := near_miss(line, keys))]:
            raise NetmusterError("\n".join(faults))
        return section

    def _section(self, name: str, schema: type[S]) -> S:
        given = {
            key: line for (section, key), line in self._lines.items() if section == name.lower() and schema.takes(key)
        }
        self._read.update(((name.lower(), key), schema) for key in given)
        return read_section(schema, given)

    def origin(self, section: str, key: str) -> str:
        """For an error message: the setting, with the file that it came from."""
        return str(self._lines.get((section.lower(), key), f"[{section}] {key}"))

    def files_with_passwords(self) -> list[Path]:
        lines = (it for it in self._lines.values() if it.is_secret and it.value)
        return sorted({it.path for it in lines if it.key != "connection" or it.holds_secret})

    def unread(self) -> list[Line]:
        return [line for place, line in self._lines.items() if place not in self._read]
