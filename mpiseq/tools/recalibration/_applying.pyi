import numpy as np
from numpy.typing import NDArray

from mpiseq.arrays import I32, I64, U8

def copy_with_tags(data: U8, offsets: I64, keep_original: bool) -> tuple[U8, I64]:
    """The records without BI and BD, and if asked with OQ."""

def bin_qualities(data: U8, offsets: I64, binned: U8) -> None: ...
def recalibrate(
    data: U8, offsets: I64, ids: U8, numbers: I32, contexts: U8, terms: NDArray[np.int8], by_sum: U8
) -> I32:
    """Give each base the quality for the sum of its terms, modulo 256. Returns each record's read group."""
