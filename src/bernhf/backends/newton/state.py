"""What the parts of the Newton method hand to one another. Arrays have the batch first."""

from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.model.likelihood import Point, PreparedData

#: Whether any element is true. On small arrays this is several times quicker than `any`.
some = np.count_nonzero


def every(mask: Bools) -> bool:
    """Say whether all elements are true."""
    return np.count_nonzero(mask) == mask.size


def across(reduction: np.ufunc, values: Any, initial: Any) -> Any:
    """Reduce each row. NumPy is slow along short rows, so a tall batch is turned first."""
    if len(values) > 8 * values.shape[1]:
        return reduction.reduce(np.ascontiguousarray(values.T), axis=0, initial=initial)
    return reduction.reduce(values, axis=1, initial=initial)


class SolverState(NamedTuple):
    """What each live problem carries from step to step."""

    member: Ints  # its place in the batch that was given
    fixed: Bools
    scale: Floats  # of each parameter, in the trust region
    radius: Floats
    damping: Floats  # to try first, should the Hessian not be positive definite
    edm: Floats  # the estimated edm to the minimum, in -ln L
    use_fisher_scoring: Bools  # the minimum is too far for the Hessian to be a good guide
    near: Bools  # the minimum is near enough for the exact Hessian
    barrier: Floats  # the count that empty rows are given, or 0
    dual: Floats | None  # the estimate of each row's n/nu; None for n/nu itself
    factor_reusable: Bools  # the last factorisation can certify this minimum
    pinned: Bools  # the parameters that it holds


class Linearization(NamedTuple):
    """A point with its first derivatives. `counts` has the barrier; `count_ratio` is n/nu.

    `tilt` is the barrier's linear term in each row, if it has one: see `primal_dual`.
    """

    point: Point
    observed: PreparedData
    counts: Floats
    count_ratio: Floats
    tilt: Floats | None
    derivatives: Any
    gradient: Floats
    held: Bools  # fixed, or pressed against a bound


class Box(NamedTuple):
    """The bounds, (parameters,)."""

    lower: Floats
    upper: Floats

    def pressed(self, x: Floats, gradient: Floats) -> Bools:
        """Say which parameters are on a bound that the gradient presses them against."""
        return np.where(gradient > 0, x <= self.lower, x >= self.upper)

    def moved(self, x: Floats, move: Floats) -> Floats:
        """Return x + move, exactly on any bound that it reaches. What does not move stays put."""
        aim = x + move * (1 + 1e-14)  # a little too far, or rounding may stop short of the bound
        return np.where(move, np.minimum(np.maximum(aim, self.lower), self.upper), x)
