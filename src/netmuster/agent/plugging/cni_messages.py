"""What a container runtime says to a CNI plug-in, and what it expects back. No I/O."""

import re
from dataclasses import dataclass
from typing import Any, Self

import msgspec
from msgspec import UNSET, Struct, UnsetType

from netmuster.agent.plugging.wiring import Wiring
from netmuster.model.errors import NetmusterError
from netmuster.model.local_socket import CNI_VERSIONS as VERSIONS

BAD_VERSION, UNSUPPORTED, BAD_ENVIRONMENT, UNREADABLE, BAD_CONFIG, TRY_AGAIN = 1, 2, 4, 6, 7, 11
UNAVAILABLE, CUT_OFF, FAILED = 50, 51, 100

# By verb, the first version that has it and the variables that it needs.
_ATTACHMENT = ("CNI_CONTAINERID", "CNI_IFNAME")
_VERBS = {
    "ADD": ("0.3.0", (*_ATTACHMENT, "CNI_NETNS")),
    "DEL": ("0.3.0", _ATTACHMENT),
    "CHECK": ("0.4.0", (*_ATTACHMENT, "CNI_NETNS")),
    "GC": ("1.1.0", ()),
    "STATUS": ("1.1.0", ()),
}
_FORMS = {"CNI_CONTAINERID": r"[A-Za-z0-9][\w.-]{0,254}", "CNI_IFNAME": r"\w[\w.-]{0,14}", "CNI_NETNS": r".+"}
_ANY_PLUGINS_KEYS = {"type", "capabilities", "cniVersions", "disableCheck", "disableGC"}
_OTHER_PLUGINS_KEYS = {"ipam", "ipMasq", "runtimeConfig"}  # Runtimes send them empty.
_CHOICES = ("IP", "MAC", "ips", "mac")


class CniError(NetmusterError):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Attachment(Struct, frozen=True, rename={"container_id": "containerID"}):
    container_id: str
    ifname: str


class Result(Struct, frozen=True):
    interfaces: list[dict[str, Any]] = []
    ips: list[dict[str, Any]] = []
    routes: list[dict[str, Any]] = []


class Dns(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    nameservers: list[str] = []
    domain: str = ""
    search: list[str] = []
    options: list[str] = []


class Arguments(Struct, frozen=True):
    cni: dict[str, Any] = {}


class Config(Struct, frozen=True):
    version: str = msgspec.field(name="cniVersion")
    name: str
    network: str = ""
    security_groups: list[str] | None = None
    dns: Dns | None = None
    args: Arguments | None = None
    previous: Result | None = msgspec.field(name="prevResult", default=None)
    valid: list[Attachment] | UnsetType | None = msgspec.field(name="cni.dev/valid-attachments", default=UNSET)


@dataclass(frozen=True, slots=True)
class Request:
    verb: str
    container_id: str
    interface: str
    sandbox: str  # The namespace's path, as the runtime knows it.
    arguments: dict[str, str]
    config: Config
    document: dict[str, Any]

    @classmethod
    def read(cls, environment: dict[str, str], text: bytes) -> Self:
        if (verb := environment.get("CNI_COMMAND", "")) not in _VERBS:
            raise CniError(BAD_ENVIRONMENT, f"CNI_COMMAND must be one of {', '.join(_VERBS)} and VERSION.")
        oldest, needed = _VERBS[verb]
        if bad := [name for name in needed if not re.fullmatch(_FORMS[name], environment.get(name, ""), re.ASCII)]:
            raise CniError(BAD_ENVIRONMENT, f"{verb} needs a valid {' and '.join(bad)}.")
        try:
            config = msgspec.convert(document := msgspec.json.decode(text), Config)
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            code = BAD_CONFIG if isinstance(error, msgspec.ValidationError) else UNREADABLE
            raise CniError(code, f"The configuration cannot be read: {error}.") from None
        if config.version not in (known := VERSIONS[VERSIONS.index(oldest) :]):
            raise CniError(BAD_VERSION, f"{verb} takes cniVersion {', '.join(known)}, not {config.version}.")
        if not config.network and verb in ("ADD", "STATUS"):
            raise CniError(BAD_CONFIG, 'The configuration needs "network": the name or id of a netmuster network.')
        pairs = (each.partition("=") for each in environment.get("CNI_ARGS", "").split(";"))
        container_id, interface, sandbox = (environment.get(name, "") for name in _FORMS)
        return cls(verb, container_id, interface, sandbox, {key: it for key, _, it in pairs}, config, document)

    def check_all_is_honoured(self) -> None:
        """A misspelt `security_groups` must not leave a container in the default group."""
        known = {*Config.__struct_encode_fields__, *_ANY_PLUGINS_KEYS}
        for key, value in self.document.items():
            asks_nothing = key in _OTHER_PLUGINS_KEYS and not (any(value.values()) if type(value) is dict else value)
            if not (key in known or asks_nothing or "/" in key):  # With a slash, it is some runtime's own.
                raise CniError(
                    UNSUPPORTED, f"netmuster-cni takes no {key}: {msgspec.json.encode(value).decode()[:200]}"
                )
        asked = {"CNI_ARGS": self.arguments, "args": self.config.args.cni if self.config.args else {}}
        for place, key in ((place, key) for place in asked for key in _CHOICES if asked[place].get(key)):
            raise CniError(UNSUPPORTED, f"netmuster chooses a container's addresses, so {place} cannot have {key}.")

    def result(self, wiring: Wiring, outer: str) -> dict[str, Any]:
        """After whatever the plug-ins before this one have made."""
        earlier, version = self.config.previous or Result(), self.config.version
        inner = {"name": self.interface, "mac": wiring.mac, "mtu": wiring.mtu, "sandbox": self.sandbox}
        interfaces = [*earlier.interfaces, {"name": outer, "mtu": wiring.mtu}, inner]
        ips = [
            {"address": each.address, "interface": len(interfaces) - 1}
            | ({"gateway": each.gateway} if each.gateway else {})
            | ({"version": "6" if ":" in each.address else "4"} if version.startswith("0.") else {})
            for each in wiring.addresses
        ]
        dns = {"nameservers": wiring.name_servers, "domain": wiring.domain, "search": [wiring.domain]}
        return {
            "cniVersion": version,
            "interfaces": interfaces,
            "ips": [*earlier.ips, *ips],
            "routes": [*earlier.routes, *({"dst": it.destination, "gw": it.nexthop} for it in wiring.routes())],
            "dns": dns if self.config.dns in (None, Dns()) else self.config.dns,
        }


def version_in(text: bytes) -> str:
    """For a reply to a configuration that may be faulty."""
    found = re.search(rb'"cniVersion"\s*:\s*"([0-9.]{1,20})"', text)
    return found[1].decode() if found else VERSIONS[-1]


def failure(error: CniError, text: bytes) -> bytes:
    return msgspec.json.encode({"cniVersion": version_in(text), "code": error.code, "msg": str(error)})
