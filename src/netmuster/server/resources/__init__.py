"""The built-in collections."""
