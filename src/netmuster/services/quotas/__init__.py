"""How many of each kind a project may have."""
