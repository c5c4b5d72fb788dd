"""Quality of service for the ports of guests."""
