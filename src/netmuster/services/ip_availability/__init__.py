"""How many of each network's addresses are in use."""
