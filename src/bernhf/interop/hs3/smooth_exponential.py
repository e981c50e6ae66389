"""The middle of a `normsys`, which both the reader and the writer may have to spell out."""

import numpy as np
from numpy.polynomial import polynomial


def joining_polynomial(lo: float, hi: float) -> list[float]:
    """Return the sextic that is 1 at 0, and joins lo^-t and hi^t at -1 and 1 to second order."""
    powers = np.eye(7)
    conditions = [(0, 0, 1.0)]
    for side, factor in ((1, hi), (-1, lo)):
        conditions += [(side, n, factor * (side * np.log(factor)) ** n) for n in range(3)]
    matrix = [polynomial.polyval(at, polynomial.polyder(powers, n)) for at, n, _ in conditions]
    return np.linalg.solve(matrix, [value for _, _, value in conditions]).tolist()
