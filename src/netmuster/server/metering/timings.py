"""What this process times as it happens. The other metrics are read from the database at each scrape."""

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)

API_REQUEST = Histogram(
    "netmuster_api_request_seconds",
    "How long the API takes to answer.",
    ["method", "route", "status"],
    registry=REGISTRY,
    buckets=_SECONDS,
)
SYNC_LAG = Histogram(
    "netmuster_sync_lag_seconds",
    "From sending a host a change, until it has applied all that it was sent.",
    registry=REGISTRY,
    buckets=_SECONDS,
)
FAILOVER = Histogram(
    "netmuster_failover_seconds",
    "From the verdict on a failed host, until a port's new host reports it ACTIVE. Detection comes before that.",
    registry=REGISTRY,
    buckets=_SECONDS,
)
