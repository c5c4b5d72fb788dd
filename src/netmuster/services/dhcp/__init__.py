"""DHCP and names for guests."""
