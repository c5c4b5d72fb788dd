"""One server with thousands of simulated hosts over TLS. Run it with `make bench-scale`."""
