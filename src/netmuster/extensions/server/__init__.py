"""The server's side of the public API. The built-in collections are written against it too."""

from netmuster.extensions.server.attributes import (
    ADMIN,
    OWNED,
    REQUIRED,
    STANDARD,
    Attribute,
    fixed,
    owned_columns,
    standard_columns,
    writable,
)
from netmuster.extensions.server.collection import Computed, ExtraFields, Filter, Resource, grouped
from netmuster.extensions.server.notifications import NotificationDriver, NotificationDriverManager
from netmuster.extensions.server.plugin import Alias, ServicePlugin
from netmuster.extensions.server.publishing import Item, Link, host_topic, network_topic, port_topic, work_topic
from netmuster.extensions.server.routes import Access, Call, Route
from netmuster.extensions.server.tables import id_column, new_metadata, reference, required
from netmuster.extensions.server.transaction import Caller, Row, Transaction
from netmuster.extensions.server.work import Work
from netmuster.model.placement import Candidate, Needs

__all__ = [
    "ADMIN",
    "OWNED",
    "REQUIRED",
    "STANDARD",
    "Access",
    "Alias",
    "Attribute",
    "Call",
    "Caller",
    "Candidate",
    "Computed",
    "ExtraFields",
    "Filter",
    "Item",
    "Link",
    "Needs",
    "NotificationDriver",
    "NotificationDriverManager",
    "Resource",
    "Route",
    "Row",
    "ServicePlugin",
    "Transaction",
    "Work",
    "fixed",
    "grouped",
    "host_topic",
    "id_column",
    "network_topic",
    "new_metadata",
    "owned_columns",
    "port_topic",
    "reference",
    "required",
    "standard_columns",
    "work_topic",
    "writable",
]
