"""Bridges, tunnels and the member filter."""
