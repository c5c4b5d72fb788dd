"""The router API, and the scheduling of routers."""
