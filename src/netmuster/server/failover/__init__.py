"""Moves work: at once when a host fails, and gently for a drain or a rebalance."""
