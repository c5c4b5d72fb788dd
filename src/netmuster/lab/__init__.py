"""A fleet on one machine: hosts in namespaces, guests, faults, and simulated hosts."""
