"""The local socket, through which root plugs guests and containers with no credentials."""
