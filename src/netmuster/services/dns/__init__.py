"""Names for ports, and the way out for guests' other DNS queries."""
