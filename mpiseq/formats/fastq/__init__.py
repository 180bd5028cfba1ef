"""FASTQ: streams, chunks and splits."""
