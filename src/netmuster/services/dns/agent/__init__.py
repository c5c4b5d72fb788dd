"""The host's resolver, and what it and DHCP are given."""
