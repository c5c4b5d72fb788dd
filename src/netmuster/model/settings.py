"""The core's settings, by INI section. The server and the agent share one schema, so one file can serve both."""

import re
import socket
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    create_model,
    model_validator,
)
from pydantic.functional_validators import ModelWrapValidatorHandler

from netmuster.model.errors import NetmusterError
from netmuster.model.names import PEER_PORT, VXLAN_PORT, WIREGUARD_PORTS
from netmuster.model.sections import HIDDEN, CommaSeparated, Line, S, Section, declared_sections, read_section
from netmuster.model.settings_slips import misplaced, near_miss, restriction
from netmuster.model.wanted import TunnelProtocol

LAST_VLAN = 4094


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


def _free_port(port: int) -> int:
    if port in (*WIREGUARD_PORTS, PEER_PORT):
        raise ValueError("hosts use that port for WireGuard or for their messages to each other")
    return port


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
    service_plugins: Annotated[tuple[str, ...] | None, CommaSeparated] = None
    """Server: the plugins to load, besides those that are always on. If this is left out, all the built-in ones."""
    agent_down_time: Seconds = 5
    """Server: seconds of silence after which a host is not alive."""
    report_interval: Seconds = 1
    """Server: seconds between heartbeats, at most half of agent_down_time. Hosts are told it."""
    silent_host_time: Seconds = 30
    """Server: seconds for which a host that is not alive, but was not seen to fail, keeps its work."""
    event_retention_days: float = Field(default=30, gt=0, le=10**5)
    """Server: how long events are kept."""
    events_per_project: int = Field(default=50_000, ge=1, le=10**9)
    """Server: the most events kept for one project. One that changed several things counts once for each."""
    events_of_all_projects: int = Field(default=1_000_000, ge=1, le=10**10)
    """Server: the most for all projects together. Beyond it, those that have the most lose their oldest."""
    global_physnet_mtu: int = Field(default=1500, ge=576, le=65535)
    """Server: the underlay's MTU. Overlay networks get 110 less, or 50 if tunnels are not encrypted."""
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
    """Server: sqlite:///PATH, or postgresql://USER:PASSWORD@HOST/NAME for several servers. HOST may be a primary and
    its replicas, as in db1:5432,db2:5432. By default, netmuster.db in the state folder."""


class Midonet(Section):
    tunnel_protocol: Annotated[TunnelProtocol, Lowered] = "vxlan"
    """Server: vxlan or gre, for the whole fleet. It is applied at each start."""
    tunnel_encryption: Annotated[Literal["none", "wireguard"] | None, Lowered] = None
    """Server: wireguard or none, for the whole fleet, which converts at the next start. If this is left out, a fleet
    keeps what it has, and a new one has wireguard."""
    tunnel_key_days: float = Field(default=30, ge=0, le=10**5)
    """Server: days after which every host makes a new WireGuard key. 0 is never."""


class Token(Section):
    expiration: Seconds = 3600
    """Server: seconds for which a login lasts."""


class ApplicationCredentials(Section):
    user_limit: Annotated[int, Field(ge=-1)] = 100
    """Server: how many application credentials a user may have. -1 is no limit."""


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
    drop_report_interval: Seconds = 5
    """Host: how often it reads its counters of dropped packets, and reports those that have grown."""
    extensions: Annotated[tuple[str, ...] | None, CommaSeparated] = None
    """Host: the L2 and L3 extensions to load. If this is left out, all the built-in ones. It may be spelled
    extension_drivers, here or in DEFAULT."""


class LinuxBridge(Section):
    physical_interface_mappings: Mappings = Field(default_factory=dict)
    """Host: PHYSNET:INTERFACE pairs. The interface must have no address."""
    bridge_mappings: Mappings = Field(default_factory=dict)
    """Host: PHYSNET:BRIDGE pairs, for bridges of your own."""
    edit_iptables: bool = True
    """Host: keep a rule in iptables that lets guests' bridged traffic past the drops of Docker, ufw and the like."""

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
    udp_dstport: Annotated[int, Field(ge=1, le=65535), AfterValidator(_free_port)] = VXLAN_PORT
    """Server: the UDP port of VXLAN, for the whole fleet. It is applied at each start."""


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


class KeystoneAuthtoken(ServiceAccount):
    interface: Annotated[tuple[str, ...], CommaSeparated] = ("internal", "public")
    """Which of Keystone's endpoints to use, in order."""
    token_cache_time: float = Field(default=60, ge=0, le=3600)
    """Seconds for which an answer is kept, and so how long a revoked token may still work."""
    service_token_roles: Annotated[tuple[str, ...], CommaSeparated] = ("service",)
    """With one of these roles, an X-Service-Token lets a user's token through that has expired, or whose access rules
    do not name the request."""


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
    """Server: how many a project may have of anything that has no value below or in its own quotas. -1 is no limit."""
    quota_network: int | None = None
    """Networks."""
    quota_subnet: int | None = None
    """Subnets."""
    quota_port: int = 1_000_000
    """Ports."""


class Notifications(Section):
    """Part of the section of each plugin that publishes objects."""

    notification_drivers: Annotated[tuple[str, ...], CommaSeparated, Field(min_length=1)] = ("message_queue",)
    """Server: how this plugin's objects leave the server. log may be listed too."""


class Settings(Section):
    """All that the settings files say. The core's sections are attributes, and `section` gives any other keys."""

    _lines: dict[tuple[str, str], Line] = PrivateAttr(default_factory=dict)
    _values: dict[str, Mapping[str, object]] = PrivateAttr(default_factory=dict)  # Given in code, and not in a file.
    _read: dict[tuple[str, str], type[Section]] = PrivateAttr(default_factory=dict)
    _sections: dict[tuple[str, type[Section]], Section] = PrivateAttr(default_factory=dict)

    default: Default = Field(default_factory=Default)
    database: Database = Field(default_factory=Database)
    midonet: Midonet = Field(default_factory=Midonet)
    keystone_authtoken: KeystoneAuthtoken = Field(default_factory=KeystoneAuthtoken)
    ssl: Ssl = Field(default_factory=Ssl)
    quotas: Quotas = Field(default_factory=Quotas)
    token: Token = Field(default_factory=Token)
    application_credential: ApplicationCredentials = Field(default_factory=ApplicationCredentials)
    ml2_type_vxlan: VxlanSegments = Field(default_factory=VxlanSegments)
    ml2_type_vlan: VlanSegments = Field(default_factory=VlanSegments)
    agent: Agent = Field(default_factory=Agent)
    linux_bridge: LinuxBridge = Field(default_factory=LinuxBridge)
    vxlan: Vxlan = Field(default_factory=Vxlan)

    @model_validator(mode="wrap")
    @classmethod
    def _keep_values(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        settings = validate(given)
        if isinstance(given, dict):
            settings._values = {name.lower(): values for name, values in given.items() if isinstance(values, dict)}
        return settings

    @classmethod
    def from_lines(cls, lines: Mapping[tuple[str, str], Line]) -> Self:
        """By section, in lower case, and key. The error has a line for each bad value."""
        blank, schemas, faults = cls(), cls.schemas(), []
        blank._lines = dict(lines)
        for name, schema in [(section, each) for section in schemas for each in schemas[section]]:
            try:
                blank._section(name, schema)
            except NetmusterError as error:
                faults.append(str(error))
        faults += filter(None, (_slip(place, line, schemas) for place, line in lines.items()))
        if faults:
            raise NetmusterError("\n".join(faults))
        settings = blank.model_copy(update={name: blank._section(name, schemas[name][0]) for name in cls.model_fields})
        for (name, _), section in list(settings._sections.items()):
            settings._check(name, section)
        return settings

    @classmethod
    def schemas(cls) -> dict[str, list[type[Section]]]:
        """By section, those that every program checks: the core's first, then those of all installed features."""
        schemas = {name: [cast(type[Section], field.annotation)] for name, field in cls.model_fields.items()}
        for name, schema in declared_sections():
            schemas.setdefault(name, []).append(schema)
        return schemas

    def given(self) -> dict[str, str]:
        """What the files set, without its secrets."""
        return {
            f"[{section}] {key}": line.value if schema.shows(line) else HIDDEN
            for (section, key), line in sorted(self._lines.items())
            if (schema := self._read.get((section, key)))
            and (key in schema.model_fields or schema.shows(line) or line.is_secret or not line.may_be_stray)
        }

    def section(self, name: str, schema: type[S]) -> S:
        """The keys that `schema` names in a section. A bad value or a near miss raises, naming its file and key."""
        if (known := self._sections.get((name.lower(), schema))) is not None:
            return cast(S, known)
        keys, checked = {name.lower(): schema.model_fields.keys()}, self.schemas().keys() - {name.lower()}
        others = (it for it in self.unread() if it.section.lower() not in checked)
        others = (it for it in others if not (it.section.lower() in keys and schema.takes(it.key)))
        if faults := [fault for line in others if (fault := near_miss(line, keys))]:
            raise NetmusterError("\n".join(faults))
        self._check(name.lower(), section := self._section(name.lower(), schema))
        return section

    def quota(self, resource: str) -> int:
        """How many of a collection's members a project may have, unless it has its own limit. -1 is no limit."""
        own: int | None = getattr(self.section("quotas", _quota_schema(resource)), f"quota_{resource}")
        return max(self.quotas.default_quota if own is None else own, -1)

    def schemas_read(self) -> list[tuple[str, type[Section]]]:
        """Each section that has been asked for so far."""
        return list(self._sections)

    def _section(self, name: str, schema: type[S]) -> S:
        if (name, schema) not in self._sections:
            given = {key: line for (section, key), line in self._lines.items() if section == name and schema.takes(key)}
            self._read.update(((name, key), schema) for key in given)
            values = {key: value for key, value in self._values.get(name, {}).items() if schema.takes(key)}
            self._sections[name, schema] = schema.model_validate(values) if values else read_section(schema, given)
        return cast(S, self._sections[name, schema])

    def _check(self, name: str, section: Section) -> None:
        try:
            section.check_against(self)
        except ValueError as error:
            del self._sections[name, type(section)]
            files = sorted({str(line.path) for place, line in self._lines.items() if place[0] == name})
            raise NetmusterError(f"{', '.join(files) or f'[{name}]'}: {error}.") from None

    def origin(self, section: str, key: str) -> str:
        """For an error message: the setting, with the file that it came from."""
        return str(self._lines.get((section.lower(), key), f"[{section}] {key}"))

    def files_with_passwords(self) -> list[Path]:
        lines = (it for it in self._lines.values() if it.is_secret and it.value)
        return sorted({it.path for it in lines if it.key != "connection" or it.holds_secret})

    def unread(self) -> list[Line]:
        return [line for place, line in self._lines.items() if place not in self._read]


def _slip(place: tuple[str, str], line: Line, schemas: Mapping[str, Sequence[type[Section]]]) -> str | None:
    section, key = place
    keys = {name: {key for schema in schemas[name] for key in schema.model_fields} for name in schemas}
    if line.holds_secret and any(schema.shows(replace(line, value="")) for schema in schemas.get(section, ())):
        return f"{line} seems to hold a password, which does not belong there. Give each setting its own line."
    if key in keys.get(section, ()):
        return None
    # Other programs' sections have keys named like ours, and many of Neutron's have those of an account.
    particular = {name: keys[name] for name in keys if not issubclass(schemas[name][0], ServiceAccount)}
    is_misplaced = section in schemas or (key == "connection" and not section.endswith("database"))
    return restriction(line) or near_miss(line, keys) or (misplaced(line, particular) if is_misplaced else None)


@cache
def _quota_schema(resource: str) -> type[Section]:
    """A collection has a quota whether or not its feature declares the key."""
    key = f"quota_{resource}"
    for schema in Settings.schemas()["quotas"]:
        if key in schema.model_fields:
            return schema
    field: Any = int | None, Field(default=None, description=f"Each project's {resource.replace('_', ' ')} quota.")
    return create_model("Quota", __base__=Section, **{key: field})
