"""A synthetic genome with the size and shape of a human's, its reads, and the benchmarks that run on them."""
