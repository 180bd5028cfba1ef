"""A BLAST search, split by query."""
