"""Running any program once for each file."""
