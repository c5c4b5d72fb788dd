"""Follows packets through the model, and has the hosts send probes."""
