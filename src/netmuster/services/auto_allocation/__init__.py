"""A network and a router for a project that has none, in one request."""
