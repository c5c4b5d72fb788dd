"""How a service plugin sends objects to the agent extensions that consume them."""

import logging
import uuid
from abc import ABC, abstractmethod
from collections.abc import Sequence

import msgspec
from sqlalchemy import JSON, String, Table, Text

from netmuster.extensions.loading import Loader
from netmuster.extensions.server.tables import id_column, new_metadata, required
from netmuster.extensions.server.transaction import Transaction
from netmuster.model.settings import Notifications, Settings
from netmuster.model.wanted import Value

log = logging.getLogger(__name__)
GROUP = "netmuster.notification_drivers"

notifications = Table(
    "notifications",
    new_metadata(),
    id_column(),
    required("kind", String(64)),
    required("resource_id", String(255)),
    required("topic", String(255)),
    required("along_with", JSON),
    required("value", Text),
    info={"task": "notification"},
)


class NotificationDriver(ABC):
    """Called inside the transaction that makes the change, so one that raises refuses the change."""

    @abstractmethod
    def publish(self, tx: Transaction, value: Value, to: str, along_with: Sequence[str]) -> None:
        """A value is new or has changed. `to` is its topic, and `along_with` are topics that go with it."""

    @abstractmethod
    def withdraw(self, tx: Transaction, type: type[Value], id: str) -> None:
        """A value is gone."""


class NotificationDriverManager(Loader[NotificationDriver]):
    """The drivers that `notification_drivers` names, in a plugin's own section of the settings."""

    def __init__(self, settings: Settings, section: str) -> None:
        names = settings.section(section, Notifications).notification_drivers
        super().__init__(GROUP, names, NotificationDriver, settings.origin(section, "notification_drivers"))
        self.outside = [driver for driver in self.loaded.values() if type(driver) is not MessageQueue]
        self.reaches_hosts = len(self.outside) < len(self.loaded)

    def publish(self, tx: Transaction, value: Value, to: str, along_with: Sequence[str] = ()) -> None:
        """Create or replace an object in the topic `to`. Its hosts also get what is in the topics `along_with`."""
        for driver in self.loaded.values():
            driver.publish(tx, value, to, along_with)

    def withdraw(self, tx: Transaction, type: type[Value], id: str) -> None:
        """Take back what was given to `publish`."""
        for driver in self.loaded.values():
            driver.withdraw(tx, type, id)


class MessageQueue(NotificationDriver):
    """Writes to the journal. The latest form of each object is kept, for the hosts that come to need it later."""

    def publish(self, tx: Transaction, value: Value, to: str, along_with: Sequence[str]) -> None:
        row = {
            "id": _row_id(value.kind, value.id),
            "kind": value.kind,
            "resource_id": value.id,
            "topic": to,
            "along_with": list(along_with),
            "value": msgspec.json.encode(value).decode(),
        }
        if tx.find(notifications, id=row["id"]):
            tx.update(notifications, row, row)
        else:
            tx.insert(notifications, row)

    def withdraw(self, tx: Transaction, type: type[Value], id: str) -> None:
        for row in tx.find(notifications, id=_row_id(type.kind, id)):
            tx.delete(notifications, row)


class Log(NotificationDriver):
    """Writes each object to the server's log."""

    def publish(self, tx: Transaction, value: Value, to: str, along_with: Sequence[str]) -> None:
        log.info("Publishing %r to %s.", value, to)

    def withdraw(self, tx: Transaction, type: type[Value], id: str) -> None:
        log.info("Withdrawing %s %s.", type.kind, id)


def _row_id(kind: str, id: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{kind}/{id}"))
