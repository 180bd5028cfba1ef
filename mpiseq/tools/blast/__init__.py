"""BLAST searches: queries, databases, batches and reports."""
