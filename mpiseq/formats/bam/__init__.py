"""BAM records in batches, and SAM text."""
