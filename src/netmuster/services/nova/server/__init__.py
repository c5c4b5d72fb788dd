"""Nova's kind of device, and its events."""
