"""The `firewall` extension of the L3 agent."""
