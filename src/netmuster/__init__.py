"""A control plane for the network agents of a Linux fleet, behind OpenStack Neutron's API."""
