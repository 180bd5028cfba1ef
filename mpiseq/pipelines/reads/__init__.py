"""The jobs on reads: `run` and `align`."""
