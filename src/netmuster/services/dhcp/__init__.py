"""DHCP and names for guests, on dnsmasq."""
