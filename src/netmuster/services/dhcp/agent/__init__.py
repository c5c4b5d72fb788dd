"""The dhcp role: one dnsmasq per network."""
