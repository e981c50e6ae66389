"""Other starts for shape parameters that a polynomial can stand in for."""

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.model import Model
from bernhf.model.arrow import HUGE, Factorisation

# Moves in units of the parameters' scales: along the softest valley, and along the next.
_SOFTEST = (0.5, 1.3, 3.0, 7.0)
_NEXT = (0.7, 2.0)


@np.errstate(all="ignore")
def shape_moves(model: Model, values: Floats, fixed: Bools, shapes: list[int]) -> Floats:
    """Return (starts, shapes): moves along the valleys that the data measure least."""
    scale = model.parameters.scale[shapes]
    if len(shapes) == 1:
        return np.outer([*_SOFTEST[:2], *np.negative(_SOFTEST[:2])], scale)
    matrix, _ = model.information(values, fixed)
    factor = Factorisation(matrix.plus_diagonal(1e-11 * matrix.diagonal() + 1e-30 + HUGE * fixed))
    units = np.arange(len(fixed)) == np.array(shapes)[:, None, None]
    covariance = np.array([factor.solve(unit * 1.0)[0, shapes] for unit in units])
    *_, second, first = (
        np.linalg.eigh(np.nan_to_num(covariance / scale / scale[:, None]))[1].T * scale
    )
    moves = np.vstack([np.outer(_SOFTEST, first), np.outer(_NEXT, second)])
    return np.vstack([moves, -moves])
