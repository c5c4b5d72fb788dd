"""The kernel, driven through the programs that operators debug it with."""
