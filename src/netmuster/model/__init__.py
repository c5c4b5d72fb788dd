"""Values, errors, settings and the link's messages: what the server and the agent agree on."""
