"""The calls to Placement."""
