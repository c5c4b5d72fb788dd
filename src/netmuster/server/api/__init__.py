"""HTTP: one dispatcher, and one engine that serves every collection."""
