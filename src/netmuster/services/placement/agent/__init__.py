"""What a host offers to Placement."""
