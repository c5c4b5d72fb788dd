"""The l3 role: one namespace per router."""
