"""The server's side of the public API. The built-in collections are written against it too."""

from netmuster.extensions.server.access import Audience, Permissions, narrows_sharing
from netmuster.extensions.server.accounts import open_session
from netmuster.extensions.server.api_root import ApiRoot
from netmuster.extensions.server.attributes import (
    ADMIN,
    OWNED,
    OWNER,
    REQUIRED,
    STANDARD,
    Attribute,
    fixed,
    object_model,
    owned_columns,
    standard_columns,
    writable,
)
from netmuster.extensions.server.collection import Computed, ExtraFields, Filter, Resource, grouped
from netmuster.extensions.server.drops import DropCause
from netmuster.extensions.server.grant_table import grants
from netmuster.extensions.server.history import Recorded
from netmuster.extensions.server.host_calls import HostCall
from netmuster.extensions.server.hosts import HostState, host_state
from netmuster.extensions.server.loops import Loop, Store
from netmuster.extensions.server.notifications import NotificationDriver, NotificationDriverManager
from netmuster.extensions.server.pipeline import Guard
from netmuster.extensions.server.plugin import (
    Alias,
    Approver,
    Quotas,
    QuotaSource,
    QuotaStore,
    Registry,
    SchedulingRule,
    ServicePlugin,
    StatusWatcher,
    Watcher,
)
from netmuster.extensions.server.publisher import Dependency, Publisher
from netmuster.extensions.server.publishing import Include, Item, host_topic, network_topic, port_topic, work_topic
from netmuster.extensions.server.routes import Access, Call, Route
from netmuster.extensions.server.service_ports import NoFreeAddress, PortKind, ServicePorts, is_service_port, ports_of
from netmuster.extensions.server.sharing import Sharing, shareable, used_by
from netmuster.extensions.server.subnets import check_for_ports, is_usable, subnets_of
from netmuster.extensions.server.tables import id_column, index_pages, new_metadata, reference, required
from netmuster.extensions.server.tracing import Departure, Dropped, Packet, Thing, Trace, Tracer, is_in
from netmuster.extensions.server.transaction import Caller, Row, Transaction
from netmuster.extensions.server.work import Scheduling, Work
from netmuster.model.errors import (
    ApiError,
    BadRequest,
    Conflict,
    InvalidInput,
    NotAllowed,
    NotFound,
    TooMany,
    Unavailable,
    Unsupported,
)
from netmuster.model.link import Status
from netmuster.model.placement import Candidate, Needs
from netmuster.model.settings import Settings

__all__ = [
    "ADMIN",
    "OWNED",
    "OWNER",
    "REQUIRED",
    "STANDARD",
    "Access",
    "Alias",
    "ApiError",
    "ApiRoot",
    "Approver",
    "Attribute",
    "Audience",
    "BadRequest",
    "Call",
    "Caller",
    "Candidate",
    "Computed",
    "Conflict",
    "Departure",
    "Dependency",
    "DropCause",
    "Dropped",
    "ExtraFields",
    "Filter",
    "Guard",
    "HostCall",
    "HostState",
    "Include",
    "InvalidInput",
    "Item",
    "Loop",
    "Needs",
    "NoFreeAddress",
    "NotAllowed",
    "NotFound",
    "NotificationDriver",
    "NotificationDriverManager",
    "Packet",
    "Permissions",
    "PortKind",
    "Publisher",
    "QuotaSource",
    "QuotaStore",
    "Quotas",
    "Recorded",
    "Registry",
    "Resource",
    "Route",
    "Row",
    "Scheduling",
    "SchedulingRule",
    "ServicePlugin",
    "ServicePorts",
    "Settings",
    "Sharing",
    "Status",
    "StatusWatcher",
    "Store",
    "Thing",
    "TooMany",
    "Trace",
    "Tracer",
    "Transaction",
    "Unavailable",
    "Unsupported",
    "Watcher",
    "Work",
    "check_for_ports",
    "fixed",
    "grants",
    "grouped",
    "host_state",
    "host_topic",
    "id_column",
    "index_pages",
    "is_in",
    "is_service_port",
    "is_usable",
    "narrows_sharing",
    "network_topic",
    "new_metadata",
    "object_model",
    "open_session",
    "owned_columns",
    "port_topic",
    "ports_of",
    "reference",
    "required",
    "shareable",
    "standard_columns",
    "subnets_of",
    "used_by",
    "work_topic",
    "writable",
]
