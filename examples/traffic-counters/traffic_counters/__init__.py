"""Counts what routers forward."""
