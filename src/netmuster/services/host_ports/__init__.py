"""What a host may ask about ports with no credentials but its own, as for its containers."""
