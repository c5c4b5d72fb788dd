"""How much may be asked of the server, and how long it takes over that."""
