"""What is wrong with the machine, and how its operator mends that. The doctor asks once, and the agent all the time."""
