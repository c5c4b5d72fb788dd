"""The QoS API."""
