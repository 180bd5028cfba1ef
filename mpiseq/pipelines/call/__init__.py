"""From sorted, indexed alignments to variants."""
