"""Fresh child processes with a time and a memory limit, so that a model can only hurt itself."""
