"""Huge inputs that take little disk, and the memory that reading them takes."""

import contextlib
import gzip
import tracemalloc

MIB = 1 << 20


def repeated(path, head, unit, mebibytes, tail=b""):
    """A gzip file with so much of `unit` between `head` and `tail`."""
    member = gzip.compress(unit * max(1, MIB // len(unit)), 1)
    path.write_bytes(gzip.compress(head) + member * mebibytes + gzip.compress(tail))
    return path


@contextlib.contextmanager
def peak_below(limit):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < limit
    finally:
        tracemalloc.stop()
