"""OpenStack Neutron and netmuster, in turn, on the same work. Run it with `make bench-peer`."""
