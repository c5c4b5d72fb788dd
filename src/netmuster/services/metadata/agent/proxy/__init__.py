"""The proxy's process. This is a `SharedDaemon`, so it uses only the standard library."""
