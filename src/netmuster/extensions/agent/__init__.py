"""The host agent's side of the public API. The built-in roles are written against it too."""
