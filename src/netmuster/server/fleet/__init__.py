"""Hosts, their agents and their membership."""
