"""The dhcp role: a dnsmasq for each network, and a DHCPv6 server for those with IPv6."""
