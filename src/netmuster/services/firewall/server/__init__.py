"""The FWaaS API."""
