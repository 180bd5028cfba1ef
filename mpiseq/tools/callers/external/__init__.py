"""Callers that are programs of their own: each region becomes a BAM and a BED, and comes back as a VCF."""
