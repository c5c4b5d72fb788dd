"""Schedules each network's DHCP, and tells its hosts of the leases."""
