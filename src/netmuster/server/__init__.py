"""The control plane: the API, the database and the hosts' links."""
