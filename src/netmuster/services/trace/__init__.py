"""Trace: why one end can or cannot reach another, from the model and by a real probe."""
