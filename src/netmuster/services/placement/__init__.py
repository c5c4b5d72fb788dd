"""Tells OpenStack Placement how much bandwidth each host has, and books it."""
