"""Decides where work goes. Pure functions, with no I/O and no clock."""
