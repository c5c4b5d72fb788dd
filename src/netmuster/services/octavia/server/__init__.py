"""The `load-balancer` API: its collections, their statuses, and what hosts are told."""
