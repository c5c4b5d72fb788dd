"""The built-in services. Each is loaded by entry point, and uses only the API that an outside package gets."""
