"""Octavia's v2 API. Its load balancers run on the `lbaas` role."""
