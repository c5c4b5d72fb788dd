"""RBAC policies, with which a project lets others use what it owns."""
