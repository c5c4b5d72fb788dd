"""Taking work over from other hosts: probes, claims and handovers."""
