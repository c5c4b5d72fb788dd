"""The public API for packages that extend the server or the host agent."""
