"""The answers to the agent's local socket, and the networks that are open to hosts."""
