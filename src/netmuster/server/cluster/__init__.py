"""Keeps the NSDB, derives each host's wanted state, and holds the hosts' links."""
