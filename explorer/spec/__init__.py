"""What can be asked for, and the ids of what is asked. Nothing here loads torch."""
