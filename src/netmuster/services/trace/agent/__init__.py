"""Sends a trace's probe, and reports where it passes."""
