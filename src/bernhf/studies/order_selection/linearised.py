"""The yields as linear functions of the parameters: what that says of chi-square."""

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.infer.estimation.goodness_of_fit import counted
from bernhf.infer.minimization.fitter import Fitter
from bernhf.studies.order_selection.settings import MOST_RELATIVE_VARIANCE

#: Of a finite difference, in a parameter's scale. Yields are linear in the coefficients.
_STEP = 1e-5
#: A singular value below this share of the largest is round-off in those differences.
_FLAT = 1e-8


def _slopes(fitter: Fitter, values: Floats, indices: Ints) -> tuple[Floats, Floats]:
    """Return the expected counts at a point, and their derivatives, (bins, `indices`)."""
    steps = _STEP * np.maximum(fitter.model.parameters.scale, np.abs(values))[indices]
    points = np.tile(values, (len(indices) + 1, 1))
    points[np.arange(1, len(points)), indices] += steps
    expected = counted(fitter, points, fitter.data).expected
    return expected[0], (expected[1:] - expected[0]).T / steps


def _span(columns: Floats) -> Floats:
    """Return an orthonormal basis of some columns."""
    norms = np.linalg.norm(columns, axis=0)
    basis, sizes, _ = np.linalg.svd(columns / np.where(norms > 0, norms, 1), full_matrices=False)
    return basis[:, sizes > _FLAT]


def has_few_events(fitter: Fitter, values: Floats) -> bool:
    """Say whether the polynomials rest on too few events for chi-square, anywhere on their axes.

    A bin with leverage h and yield nu has a fitted yield whose relative variance is h / nu.
    """
    coefficients = np.array(fitter.model.parameters.kinds) == "bernstein"
    if not len(indices := np.flatnonzero(coefficients & ~fitter.fixed)):
        return False
    rates, slopes = _slopes(fitter, values, indices)
    reached = slopes.any(axis=1)
    if not (rates[reached] > 0).all():
        return True
    rates = rates[reached]
    leverage = (_span(slopes[reached] / np.sqrt(rates)[:, None]) ** 2).sum(axis=1)
    return bool((leverage**2 / rates).sum() > MOST_RELATIVE_VARIANCE * leverage.sum())
