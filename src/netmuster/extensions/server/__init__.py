"""The server's side of the public API. The built-in collections are written against it too."""
