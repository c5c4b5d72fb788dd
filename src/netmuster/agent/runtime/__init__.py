"""The agent as a program: its link, its cycle and its commands."""
