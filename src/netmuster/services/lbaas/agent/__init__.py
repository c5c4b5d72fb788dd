"""The lbaas role: one haproxy for each load balancer, whichever API it was made through."""
