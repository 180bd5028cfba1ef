"""A command, run once for each file."""
