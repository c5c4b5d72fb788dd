"""The host's resolver. Each network's dnsmasq answers for its own ports, and passes the rest here.

It answers for the networks behind the same routers, whose names it holds once for all of them. What is left it asks
outside, from the host's own network. This is a `SharedDaemon`, so it uses only the standard library.
"""
