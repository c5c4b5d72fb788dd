"""Sockets, TLS, HTTP and WebSocket."""
