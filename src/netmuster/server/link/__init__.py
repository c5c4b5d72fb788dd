"""Derives each host's wanted state, and holds the hosts' links."""
