"""The agent's half: nftables counters in each router, read at intervals."""

import json
import logging
import threading
import time
from collections.abc import Mapping
from typing import ClassVar

from pydantic import PositiveFloat

from netmuster.extensions import (
    Connection,
    Context,
    Data,
    L3AgentExtension,
    NetmusterError,
    NftChain,
    NftTable,
    Section,
    Status,
    Variant,
    consumes,
)
from traffic_counters.model import NAME, Counter

log = logging.getLogger(__name__)

counting_role = Variant("l3", ["firewall", NAME])

_FIELDS = {"bytes_to": "daddr", "bytes_from": "saddr"}
_HOOK = "type filter hook forward priority filter + 20"


class CountingSettings(Section):
    interval: PositiveFloat = 1
    """Host: the seconds between readings."""


class CountingExtension(L3AgentExtension):
    sections: ClassVar[Mapping[str, type[Section]]] = {NAME: CountingSettings}

    def initialize(self, connection: Connection, driver_type: str) -> None:
        self._connection = connection
        self._router_of: dict[str, str] = {}
        threading.Thread(target=self._keep_reporting, daemon=True).start()

    def add_router(self, context: Context, data: Data) -> None:
        self._write(data["id"])

    @consumes(Counter)
    def handle_counter(self, context: Context, id: str, counter: Counter | None) -> None:
        if counter:
            self._router_of[id] = counter.router_id
        if self.api.is_router_in_namespace(router_id := self._router_of.get(id, "")):
            self._write(router_id)
        if counter is None:
            self._router_of.pop(id, None)

    def _write(self, router_id: str) -> None:
        """Named counters keep their counts while the rules around them change."""
        rules = {
            _name(counter, key): f"{'ip6' if ':' in counter.cidr else 'ip'} {field} {counter.cidr}"
            for counter in self._counters(router_id)
            for key, field in _FIELDS.items()
        }
        chain = NftChain([f"{match} counter name {name}" for name, match in rules.items()], _HOOK)
        self.api.keep_rules(router_id, NftTable(chains={"count": chain}, counters=list(rules)) if rules else None)

    def _read(self, router_id: str) -> dict[str, int]:
        listed = json.loads(
            self.api.run(router_id, "nft", "--json", "list", "counters", "table", "inet", self.api.table)
        )
        return {each["counter"]["name"]: each["counter"]["bytes"] for each in listed["nftables"] if "counter" in each}

    def _counters(self, router_id: str) -> list[Counter]:
        return [each for each in self._connection.values(Counter).values() if each.router_id == router_id]

    def _keep_reporting(self) -> None:
        interval = self.api.settings.section(NAME, CountingSettings).interval
        while True:
            time.sleep(interval)
            for router_id in {each.router_id for each in self._connection.values(Counter).values()}:
                try:
                    self._report(router_id, self._read(router_id))
                except (NetmusterError, OSError) as error:  # It may be leaving just now.
                    log.debug("Cannot read the counters of router %s: %s", router_id, error)

    def _report(self, router_id: str, counts: dict[str, int]) -> None:
        for counter in self._counters(router_id):
            data = {key: counts.get(_name(counter, key), 0) for key in _FIELDS}
            self.api.report(Status(Counter.kind, counter.id, counter.epoch, "ACTIVE", data=data))


def _name(counter: Counter, key: str) -> str:
    return f"{key}-{counter.id}-{counter.epoch}"  # With the epoch, so that a new range is counted from zero.
