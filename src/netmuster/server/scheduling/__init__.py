"""Commits the scheduler's plans, and serves the scheduler API."""
