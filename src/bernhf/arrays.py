"""Names for the array types that signatures use, and the two numbers that stand for 0."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]

#: Keeps a logarithm or a quotient finite, and is lost in any number but 0.
TINY = 1e-300
#: A yield below this is 0, and so is a curvature. Its square and its inverse square still exist.
NO_YIELD = 1e-80
