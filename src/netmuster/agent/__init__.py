"""The host agent: makes one machine's kernel match its wanted state."""
