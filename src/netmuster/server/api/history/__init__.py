"""Each request that changes anything is an event: what is kept of it, and who is shown what."""
