"""The messages on a host's link.

server: Challenge            host: Hello
server: Welcome | Refused
server: Snapshot, Delta...   host: Beat, Applied, Facts, ProbeReport, Takeovers...
server: KeyRecord            host: NewKey
server: Answer, Spread       host: Call
"""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Raw, Struct, json

from netmuster.model.agents import AgentKind
from netmuster.model.succession import Lineage
from netmuster.model.wanted import Tunnels

# Within a version, messages only gain fields that have defaults, and a host is sent only the kinds that it asks for.
VERSION = 1
CHANGING_SERVER = 4000  # The close code of a host that is not stopping, but looking for another server.
NOT_A_MEMBER = "HostNotMember"  # The type of a `CallRefusal`.
PATH = "/link"
CA_PATH = "/ca.pem"

Label = Annotated[str, Meta(min_length=1, max_length=255, pattern=r"\A[^\x00-\x1f]*\Z")]
HostId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\Z")]
Fingerprint = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
PublicKey = Annotated[str, Meta(pattern=r"\A([A-Za-z0-9+/]{42}[AEIMQUYcgkosw048]=)?\Z")]  # WireGuard's, or none.
MOST_BEHIND = 10_000
Key = tuple[str, str]  # A value's kind and id.


class Revision(Struct, frozen=True, array_like=True):
    generation: Annotated[str, Meta(max_length=36)]  # Tells one database from another.
    task_id: Annotated[int, Meta(ge=0, lt=2**62)]


class Entry(Struct, frozen=True, array_like=True):
    kind: str
    id: str
    value: Raw


class HostInterface(Struct, frozen=True):
    name: str
    ip_addresses: tuple[str, ...]


class AgentReport(Struct, frozen=True):
    kind: AgentKind
    configurations: dict[str, Any]


class Status(Struct, frozen=True, omit_defaults=True):
    """How far a host got with one resource. The server ignores it unless `epoch` is still current."""

    kind: str  # The name of the collection or publisher whose `take_status` gets it.
    id: str
    epoch: Annotated[int, Meta(ge=0, lt=2**31)]
    state: Literal["ACTIVE", "DOWN", "ERROR"]
    reason: str | None = None  # For a person to read.
    data: dict[str, Any] | None = None  # Any JSON object, such as counts.


class Message(Struct, frozen=True, tag=str.lower):
    pass


class Challenge(Message, frozen=True):
    nonce: bytes

    def text_to_sign(self, host_id: str) -> bytes:
        return b"netmuster link\0" + host_id.encode() + b"\0" + self.nonce


class Failure(Struct, frozen=True):
    """A problem with one network's DHCP, router or pool. The server works out whether it is the host's fault."""

    work_id: Label
    text: str
    extension: str | None = None  # The one that fails, if it is not the host's own building.


class KeyReport(Struct, frozen=True):
    """How far a host has got with a `TunnelSetup`."""

    epoch: Annotated[int, Meta(ge=0, lt=2**31)]
    keys: Annotated[dict[int, PublicKey], Meta(max_length=3)]  # As in `TunnelKeys`.
    behind: Annotated[tuple[HostId, ...], Meta(max_length=MOST_BEHIND)]  # The peers that it reaches by an earlier path.


class Facts(Message, frozen=True):
    """What a host says of itself, sent whole whenever any of it changes."""

    name: Label
    zone: Label
    tunnel_address: Annotated[str, Meta(max_length=45)]
    interfaces: tuple[HostInterface, ...]
    physical_networks: tuple[str, ...]
    agents: tuple[AgentReport, ...]
    problems: tuple[str, ...] = ()
    tunnels: Tunnels | None = None  # None until it knows the zone, which leaves its last word standing.
    has_faults: bool = False  # Some of its problems are with its own building, and not an extension's.
    failing_extensions: tuple[str, ...] = ()
    dead_uplinks: tuple[str, ...] = ()  # Physical networks whose device has no carrier.
    machine: Annotated[str, Meta(max_length=255)] = ""  # See `this_machine`.
    is_simulated: bool = False  # It builds nothing.
    failures: tuple[Failure, ...] = ()  # These count for none of `problems`, `has_faults` and `failing_extensions`.
    version: Annotated[str, Meta(max_length=255)] = ""  # Of netmuster. The first release does not say.
    # The fingerprints of the CAs that it would believe after a restart. The first release does not say.
    trusts: Annotated[tuple[Fingerprint, ...], Meta(max_length=1000)] | None = None
    can_encrypt: bool | None = None  # Nor does it say this.
    tunnel_keys: KeyReport | None = None  # None leaves its last word standing.


class ProbeReport(Message, frozen=True, omit_defaults=True, tag="hearing"):
    """How the hosts that it probes answer, sent whenever that changes."""

    heard: tuple[HostId, ...] = ()
    lost: tuple[HostId, ...] = ()  # They answered before.
    never_heard: tuple[HostId, ...] = ()
    narrow: tuple[HostId, ...] = ()  # They answer small packets, but not those of the full MTU.


class Takeover(Struct, frozen=True):
    """A router, a pool or a DHCP server that the host has taken over on its grant."""

    work_id: Label
    marks: tuple[Label, ...]  # Of its stays on the ports.
    seconds_ago: Annotated[float, Meta(ge=0, lt=2**31)]  # And not a time, as the host's clock may be wrong.


class Taken(Struct, frozen=True):
    """The same as either end keeps it, with a time that stays true however long it is kept."""

    work_id: str
    marks: tuple[str, ...]
    at: float  # By that machine's monotonic clock.


class Takeovers(Message, frozen=True):
    """Those that it has not yet told of on this link."""

    taken: tuple[Takeover, ...]


class Hello(Message, frozen=True):
    version: int
    host_id: HostId
    public_key: bytes
    signature: bytes
    run_id: Label  # New at each start of the agent.
    join_secret: Annotated[str, Meta(max_length=1000)] | None
    consumes: Annotated[frozenset[Label], Meta(max_length=1000)]
    facts: Facts
    applied: Revision | None = None  # By this run, on an earlier link.
    lineage: Lineage = ()  # Of its key, in case the server has an earlier one on record.
    taken: tuple[Takeover, ...] = ()  # Here, so that a host never counts as linked while these are unknown.


class Welcome(Message, frozen=True):
    """Sent again whenever any of it changes."""

    report_interval: float
    longest_interval: float  # A host that beat less often would be taken for dead.
    servers: tuple[str, ...] = ()  # Where there are several.
    trust: str = ""  # The certificates of the CAs that may sign for a server.
    round_seconds: float = 0  # How long the whole fleet would need to link again.


class Refused(Message, frozen=True):
    """Final: trying again would get the same answer."""

    reason: str
    retired: bool = False


class KeyRecord(Message, frozen=True):
    """Which key the server has on record, when it wants another and again when it has that."""

    kind: ClassVar[str] = "key_record"  # Only a host that consumes this is sent one.
    public_key: bytes
    is_due: bool


class NewKey(Message, frozen=True):
    lineage: Lineage


class Call(Message, frozen=True):
    """Of a plugin's `HostCall`."""

    number: Annotated[int, Meta(ge=0, lt=2**62)]
    name: Label
    body: dict[str, Any]
    awaits_spread: bool = False


class CallRefusal(Struct, frozen=True):
    type: str  # As in the API.
    message: str
    is_passing: bool = False  # The same call may work later.


class Answer(Message, frozen=True):
    number: int
    result: Any = None
    refusal: CallRefusal | None = None


class Spread(Message, frozen=True):
    """After the answer to a call that awaits it: the hosts that its changes concern have applied them."""

    number: int


class Snapshot(Message, frozen=True):
    revision: Revision
    put: tuple[Entry, ...]


class Delta(Message, frozen=True):
    previous: Revision
    revision: Revision
    put: tuple[Entry, ...]
    drop: tuple[Key, ...]


class Beat(Message, frozen=True, omit_defaults=True):
    clock: Annotated[int, Meta(ge=0, lt=2**40)] = 0  # Only to warn of skew. Liveness goes by the server's clock.
    backlog: Annotated[int, Meta(ge=0, lt=2**31)] = 0  # How many things it has yet to build.
    is_stuck: bool = False


class Applied(Message, frozen=True):
    """The host has worked through `revision`. Carries the statuses that it has not yet sent on this link."""

    revision: Revision
    statuses: tuple[Status, ...]


ToHost = Challenge | Welcome | Refused | Snapshot | Delta | KeyRecord | Answer | Spread
ToServer = Hello | Beat | Applied | Facts | ProbeReport | Takeovers | NewKey | Call

encode = json.Encoder().encode
to_host: json.Decoder[ToHost] = json.Decoder(ToHost)
to_server: json.Decoder[ToServer] = json.Decoder(ToServer)
