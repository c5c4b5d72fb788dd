"""Puts the NIC that a machine is reached by in a bridge, in the files of whatever manages its network."""
