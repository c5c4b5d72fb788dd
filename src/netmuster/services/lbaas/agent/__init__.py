"""The lbaas role: one haproxy per pool."""
