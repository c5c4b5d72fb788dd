"""Tells hosts which instance has which address."""
