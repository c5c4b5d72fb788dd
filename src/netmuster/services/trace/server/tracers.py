"""All the plugins' tracers, for one trace."""

import logging
from collections.abc import Callable

from netmuster.extensions.server import Dropped, Row, Trace, Tracer, is_service_port
from netmuster.services.trace.server.guests import GuestTracer

log = logging.getLogger(__name__)


class Tracers:
    def __init__(self, trace: Trace) -> None:
        self._trace, self._guests = trace, GuestTracer(trace)
        self.all = [each(trace) for each in trace.tx.registry.tracers]
        self._by_owner = {owner: each for each in self.all for owner in each.device_owners}
        self._known = {name for each in self.all for name in each.requirements}
        self._failed: set[Tracer] = set()

    def of(self, port: Row) -> Tracer:
        """The one that stands behind it. Any `device_owner` can be written on a guest's port."""
        return self._by_owner.get(port["device_owner"], self._guests) if is_service_port(port) else self._guests

    def ask_all(self, judge: Callable[[Tracer], None], port: Row | None = None) -> None:
        for name in sorted(set(port["required_extensions"] if port else ()) - self._known):
            self._trace.assume(f"This assumes that the extension {name} lets it pass. No loaded plugin can say.")
        for tracer in self.all:
            try:
                if tracer not in self._failed:
                    judge(tracer)
            except Dropped:
                raise
            except Exception:
                log.exception("%s failed in a trace", type(tracer).__qualname__)
                self._failed.add(tracer)
        for tracer in (each for each in self.all if each in self._failed):
            self._trace.assume(f"{type(tracer).__name__} failed, and is left out. The server's log says why.")
