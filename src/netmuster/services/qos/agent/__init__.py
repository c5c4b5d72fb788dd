"""The `qos` extension of the L2 agent."""
