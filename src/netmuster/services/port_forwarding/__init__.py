"""Ports of a floating IP that lead to ports of guests."""
