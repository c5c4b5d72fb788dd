"""Puts the layers and the plugins together, and runs their loops."""
