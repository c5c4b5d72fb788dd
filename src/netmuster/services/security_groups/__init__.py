"""Security groups: what may reach a guest's port, and leave it."""
