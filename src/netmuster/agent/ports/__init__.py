"""The l2 role: guests' ports."""
