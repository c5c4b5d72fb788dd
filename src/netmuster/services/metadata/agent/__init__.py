"""The proxy in routers' and DHCP's namespaces, and the rules that keep its callers honest."""
