"""Routers' steps in a trace: routes, floating IPs, forwarded ports, SNAT and address scopes."""

from netmuster.services.routers.trace.tracer import RouterTracer

__all__ = ["RouterTracer"]
