"""A DHCPv6 server that knows a guest by its port's MAC, and needs no record of leases.

dnsmasq ties an address to the DUID that first asked for it, which changes at each stage of a boot and at each
reinstall, and it renews only what it remembers giving.

Each network's server is a process, so `daemon` and what it imports use little, and only the standard library.
"""
