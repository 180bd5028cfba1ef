import numpy as np
from numpy.typing import NDArray

from mpiseq.arrays import I64

def empirical_qualities(totals: NDArray[np.float64], priors: NDArray[np.float64]) -> I64:
    """The likeliest quality of each row of observations and errors, under a Gaussian prior of sigma 0.5."""
