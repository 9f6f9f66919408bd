"""Each task's recipes and defaults, a file for each. `Origin.task_defaults` gives the one that applies."""
