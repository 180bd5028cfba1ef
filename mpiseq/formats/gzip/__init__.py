"""Inflating one gzip file in spans, which need not wait for each other."""
