import numpy as np
from numpy.typing import NDArray

from mpiseq.arrays import I64, U8

BLOCK: np.dtype[np.void]

def aligned_blocks(data: U8, offsets: I64) -> NDArray[np.void]:
    """On the axis of all contigs. The `fragment` is 0 unless the read may overlap its mate in a proper pair."""
